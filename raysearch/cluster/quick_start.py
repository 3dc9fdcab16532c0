"""Importing this pauses the garbage collector for a process's first seconds. Only our own processes do so.

Those seconds go to importing torch and Ray, a quarter of it in collections that find nothing to free.
"""

import gc
import threading

_PAUSE_S = 5

gc.disable()
_timer = threading.Timer(_PAUSE_S, gc.enable)
_timer.daemon = True
_timer.start()
