"""Policy updates in TensorFlow and Keras. Nothing else imports them, and no worker does."""

import contextlib
import os

from ...core.allocator import collector_paused, keep_freed_memory

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")

with collector_paused():
    import tensorflow as tf

keep_freed_memory()

# These networks are too small to gain from threads, and one thread sums in one order.
# It is too late to choose if the user's own code has already run TensorFlow.
with contextlib.suppress(RuntimeError):
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
