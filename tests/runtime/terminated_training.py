"""Run by `test_devices.py`: `ccr train --distributed` at ADDRESS gets SIGTERM after joining."""

import signal
import sys
from functools import partial

import jax

from ccr_jax.cli.app import main


def join_and_terminate(initialize, address):
    options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
    initialize(address, 1, 0, **options)
    signal.raise_signal(signal.SIGTERM)


jax.distributed.initialize = partial(join_and_terminate, jax.distributed.initialize, sys.argv[1])
sys.argv[1:] = ["train", "missing", "-o", "model", "--distributed"]
main()
