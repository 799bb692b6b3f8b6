"""Running a check in a forked child."""

import os
import signal
import traceback


def in_child(check):
    if (child := os.fork()) == 0:
        # An alarm's default action ends a child that hangs.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(10)
        try:
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
