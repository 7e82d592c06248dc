import logging

from mmengine.logging import MMLogger

from mmxconn.quiet import only_errors_logged


def test_warnings_are_off_inside_and_back_afterwards(logged):
    logger = MMLogger.get_current_instance()
    logger.log(logging.WARNING, "before")
    with only_errors_logged():
        logger.warning("inside")
        logger.info("inside")
    logger.info("after")
    assert logged().split() == ["before", "after"]
