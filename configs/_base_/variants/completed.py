# Each source also trains on the labels that it lacks (docs/completion.md).
variant = dict(completion=dict(enabled=True))
