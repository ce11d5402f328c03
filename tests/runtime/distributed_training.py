"""Run by `test_devices.py`: OUT alone, or OUT ADDRESS INDEX as one of two processes."""

import sys
from dataclasses import replace
from functools import partial

import jax
from jax._src.lib import _jax
from kites import FAST_SETTINGS, detect_kite, draw_kite, make_labelled_face

import ccr_jax as ccr

output_directory, *cluster = sys.argv[1:]
if cluster:
    address, index = cluster
    # JAX has no public way to keep the collectives on loopback.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jax.distributed.initialize(
        *(address, 2, int(index)),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    assert jax.device_count() == 4

faces = [make_labelled_face(*draw_kite(seed), seed) for seed in range(40)]
settings = replace(
    FAST_SETTINGS, samples=601, levels=FAST_SETTINGS.levels[1:], initialiser_scales=(1,)
)
model = ccr.train(faces, (), detect_kite, settings)
if jax.process_index() == 0:
    ccr.save_model(model, output_directory)
