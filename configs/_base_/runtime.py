default_scope = "mmxconn"

# The folder that holds the datasets. None is $MMXCONN_DATA, or else data/.
data_root = None
num_workers = "auto"
randomness = dict(seed=0)

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="MultiTaskCheckpointHook", interval=1000, max_keep_ckpts=2),
)
log_processor = dict(type="TaskLogProcessor")
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
env_cfg = dict(
    cudnn_benchmark=False,
    # Loader workers are forked on Linux and spawned elsewhere. `mp_start_method` here overrides it.
    mp_cfg=dict(opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)
