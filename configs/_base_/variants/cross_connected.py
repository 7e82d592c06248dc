# The config as it is.
variant = dict()
