# The config's own network. In a study it has the labels as given, like the other rows.
variant = dict()
