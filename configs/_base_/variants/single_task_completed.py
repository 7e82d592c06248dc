# The two networks with no connection, on completed labels: what the labels give by themselves.
_base_ = "single_task.py"

variant = dict(completion=dict(enabled=True))
