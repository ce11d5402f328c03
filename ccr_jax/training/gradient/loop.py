"""The resumable training loop of the network."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from tqdm import tqdm

from ccr_jax.concurrency import CORE_COUNT, map_buffered
from ccr_jax.core.backend import get_microbatch_size
from ccr_jax.core.features.convolutional import ConvLayer
from ccr_jax.core.geometry.shape_model import ShapeModel
from ccr_jax.core.scheme import Scheme
from ccr_jax.datasets.faces import LabelledFace
from ccr_jax.runtime import sharding
from ccr_jax.serialization.progress import Progress, TrainingCheckpointer, compute_run_id
from ccr_jax.training.data.samples import make_samples
from ccr_jax.training.gradient.batch_sampler import BatchSampler, TrainingBatch
from ccr_jax.training.gradient.objective import compute_loss
from ccr_jax.training.gradient.trainable_model import TrainableModel, init_trainable_model
from ccr_jax.training.settings import LearningSettings

logger = logging.getLogger(__name__)

_IMAGE_SCALE = 1.6  # At this scale, a crop of a sample is as sharp as a crop of a frame.
_SAVE_INTERVAL = 500


def train_network(
    faces: Sequence[LabelledFace],
    shape_model: ShapeModel,
    scheme: Scheme,
    settings: LearningSettings,
    seed: int,
    checkpointer: TrainingCheckpointer | None,
) -> TrainableModel:
    """A batch depends only on `seed` and the step, so resuming does not change the result."""
    rng, labels = np.random.default_rng(seed), np.stack([face.landmarks for face in faces])
    samples = make_samples(faces, shape_model, Scheme(), len(faces), 0.0, rng, False, _IMAGE_SCALE)
    run_id = compute_run_id(labels, vars(settings), seed, scheme.mirror, samples.images[:1].shape)
    sampler = BatchSampler(samples, shape_model, scheme, settings)
    optimiser = _make_optimiser(settings)
    trainable = init_trainable_model(settings, len(shape_model.mean), seed)
    leaves, structure = jax.tree.flatten((trainable, optimiser.init(trainable)))
    first, arrays = (checkpointer and checkpointer.load_progress(run_id)) or (0, tuple(leaves))
    if first:
        logger.info("resuming after step %d of %d", first, settings.steps)
    rows = sharding.make_row_sharding(jax.devices())
    size = get_microbatch_size(-(-settings.faces_per_step // rows.num_devices)) * rows.num_devices

    def sample_microbatches(step: int) -> list[TrainingBatch]:
        rng = np.random.default_rng([seed, step])
        return [sampler.sample_batch(size, rng) for _ in range(0, settings.faces_per_step, size)]

    def differentiate_shard(trainable: TrainableModel, batch: TrainingBatch) -> Any:
        local = jax.grad(compute_loss, has_aux=True)(trainable, shape_model, settings, batch)
        return jax.lax.pmean(local, sharding.AXIS)

    @partial(jax.jit, donate_argnums=0)
    def apply_gradients(state: tuple[Any, Any], parts: list[Any]) -> tuple[Any, jax.Array]:
        gradients, error = jax.tree.map(lambda *terms: sum(terms) / len(terms), *parts)
        updates, optimiser_state = optimiser.update(gradients, state[1], state[0])
        return (optax.apply_updates(state[0], updates), optimiser_state), error

    specs = (sharding.REPLICATED, sharding.SHARDED), sharding.REPLICATED
    differentiate = sharding.shard_function(differentiate_shard, rows, *specs)
    state, errors = jax.tree.unflatten(structure, jax.device_get(arrays)), []
    batches = map_buffered(sample_microbatches, range(first, settings.steps), -(-CORE_COUNT // 2))
    batches_bar = tqdm(batches, "training", settings.steps, False, initial=first, disable=None)
    for step, microbatches in enumerate(batches_bar, first + 1):
        # Inside a compiled loop, a CPU differentiates convolutions forty times more slowly.
        parts = [differentiate(state[0], sharding.shard_batch(part, rows)) for part in microbatches]
        state, error = apply_gradients(state, parts)
        errors.append(error)
        jax.block_until_ready(errors[-2:-1])  # One step stays queued.
        if step % _SAVE_INTERVAL == 0 or step == settings.steps:
            logger.info("step %d: error %.3f crop pixels", step, np.mean(errors))
            errors.clear()
            if checkpointer and not jax.process_index():
                checkpointer.save_progress(run_id, Progress(step, tuple(jax.tree.leaves(state))))
    return jax.device_put(jax.device_get(state[0]))


def _make_optimiser(settings: LearningSettings) -> optax.GradientTransformation:
    """Use Muon for the kernels and Adam for the rest, with linear warm-up and decay."""
    total, decay = settings.steps + 1, settings.weight_decay
    peak = settings.rate / (1 + settings.warmup_fraction)
    warmup: Any = total * settings.warmup_fraction / (1 + settings.warmup_fraction)
    ramps = optax.linear_schedule(0, peak, warmup), optax.linear_schedule(peak, 0, total - warmup)
    schedule = optax.join_schedules(ramps, [warmup])

    def mark_kernels(tree: TrainableModel) -> Any:
        def is_layer(node: Any) -> bool:
            return isinstance(node, ConvLayer)

        marks: Any = (True, False)
        return jax.tree.map(lambda n: is_layer(n) and ConvLayer(*marks), tree, is_leaf=is_layer)

    muon = optax.contrib.muon(lambda step: schedule(step + 1), beta=0.9, weight_decay=decay)
    ratio = settings.adam_rate_ratio
    adam = optax.adamw(lambda step: ratio * schedule(step + 1), b2=0.99, weight_decay=decay)
    partitioned = optax.partition({True: muon, False: adam}, mark_kernels)
    return optax.chain(optax.clip_by_global_norm(1.0), partitioned)
