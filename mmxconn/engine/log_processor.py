"""Log lines for tasks that take turns."""

from mmengine.runner import LogProcessor, Runner

from mmxconn.registry import LOG_PROCESSORS


@LOG_PROCESSORS.register_module()
class TaskLogProcessor(LogProcessor):
    """A line averages each loss over the steps that computed it since the line before.

    The stock window would go on repeating an idle task's last values.
    """

    def __init__(self, *, num_digits: int = 4) -> None:
        super().__init__(
            window_size=10**6,
            by_epoch=False,
            num_digits=num_digits,
            mean_pattern=r".*(loss|time|grad_norm|acc).*",
        )

    def get_log_after_iter(self, runner: Runner, batch_idx: int, mode: str) -> tuple[dict, str]:
        line = super().get_log_after_iter(runner, batch_idx, mode)
        if mode == "train":
            scalars = runner.message_hub.log_scalars
            for name in [name for name in scalars if name.startswith("train/")]:
                del scalars[name]
        return line
