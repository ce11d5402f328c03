"""The settings of a training run. The defaults produced the shipped `hog` model."""

from dataclasses import dataclass

from ccr_jax.core.regression.continuous import Regulariser


@dataclass(frozen=True)
class LevelSettings:
    """One level of the tracking cascade.

    Attributes:
        scale: The scale of the feature map that the level reads.
        step: The step of the central difference in crop pixels, or None for `jax.jvp`.
        lambda_: The number of online frames whose weight equals the training set's.
        modes: The number of shape modes that the level corrects, or None for all.
        components: The number of components kept of each point's descriptor.
        adapted_dimension: The dimension in which the level adapts. At 0 it does not.
        window_weight: The multiple of the person's motion statistics that updates add.
        whitened: Whether each point's components are whitened. A network's have arbitrary scales,
            which would make different people's appearances similar.
    """

    scale: int
    step: float | None
    lambda_: float = 100.0
    modes: int | None = None
    components: int = 22
    adapted_dimension: int = 128
    window_weight: float = 3.0
    whitened: bool = False


@dataclass(frozen=True)
class LearningSettings:
    """The architecture of a network, and its training by gradient descent.

    Attributes:
        steps: The number of optimiser steps.
        faces_per_step: The batch size. Each face gives two crops.
        rate: The peak learning rate.
        weight_decay: Per unit of the learning rate.
        consistency: The loss weight of the difference between the errors of a face's two crops.
        augmentation: Scales the probability of each degradation.
        crop_size: 4 more than a multiple of 16.
        widths: The channels after each layer, at strides 4, 8 and 16, and then at 8 again.
        features: The number of features per point and scale.
        pass_weights: The loss weight of the point errors after the coarse pass and each fine one.
        neighbour_weight: The loss weight of the errors in the offsets between neighbouring points.
        lost_weight: The loss weight of the per-point prediction that the point is lost.
        lost_error_threshold: The error, in face sizes, at which that prediction's target is 1.
        imputed_weight: The loss weight of a point that has no label.
        adam_rate_ratio: The learning rate of all but the convolution kernels, relative to `rate`.
        warmup_fraction: The fraction of `steps` over which the learning rate rises.
    """

    steps: int = 40_000
    faces_per_step: int = 32
    rate: float = 0.015
    weight_decay: float = 0.03
    consistency: float = 0.3
    augmentation: float = 1.2
    crop_size: int = 116
    widths: tuple[tuple[int, ...], ...] = ((32, 32), (64, 64), (96, 96, 96), (64,))
    features: int = 12
    pass_weights: tuple[float, ...] = (0.4, 0.4, 1.0)
    neighbour_weight: float = 0.4
    lost_weight: float = 1.0
    lost_error_threshold: float = 0.12
    imputed_weight: float = 0.05
    adam_rate_ratio: float = 0.15
    warmup_fraction: float = 0.02


@dataclass(frozen=True)
class TrainingSettings:
    """How a model is trained.

    Attributes:
        levels: The tracking cascade, from coarse to fine.
        modes: The number of non-rigid modes of the shape model.
        face_size: The mean shape's longer side, in crop pixels.
        samples: The number of augmented images, limited to between 1 and 24 per face.
        augmentation: Scales the probability of each degradation. At 0 there is none.
        ridge: As a fraction of the features' mean variance.
        motion_gain: Multiplies the covariance of the frame differences.
        jolt: The standard deviation of the sudden translations added to them, in face sizes.
        correlated: False trains with zero means and diagonal covariances, as in Eq. 13.
        initialiser_scales: The scale that each of the SDM's stages reads.
        initialiser_components: The number of components of each point's descriptor in the SDM.
        initialiser_ridge: The SDM's ridge.
        initialiser_starts: The number of starting boxes per image and stage.
        held_out: The fraction of photos reserved for calibration and validation.
        seed: The seed of every random draw.
        converged: The fraction of fits, the most accurate, that give the next level's statistics.
        shape_prior: Whether the non-rigid parameters are features too.
        principal_components: Per level, the number kept of all points' components. By default, all.
        momentum: The model's `momentum`.
        keep: The model's `adaptation.keep`.
        learning: If given, the feature map is a network, which is trained first.
        update_threshold: The model's `confidence.update_threshold`.
        loss_threshold: The model's `confidence.loss_threshold`.
        svm_penalty: The weight of the L2 penalty of the confidence classifier.
    """

    levels: tuple[LevelSettings, ...] = (
        LevelSettings(scale=1, step=4.0, modes=0, components=10, lambda_=30.0),
        LevelSettings(scale=1, step=2.0),
        LevelSettings(scale=0, step=1.0, lambda_=1000.0, adapted_dimension=0),
    )
    modes: int = 50
    face_size: float = 88.0
    samples: int = 18_000
    augmentation: float = 1.3
    ridge: float = 0.03
    motion_gain: float = 1.0
    jolt: float = 0.04
    correlated: bool = True
    initialiser_scales: tuple[int, ...] = (2, 1, 1, 0, 0)
    initialiser_components: int = 22
    initialiser_ridge: float = 0.4
    initialiser_starts: int = 2
    held_out: float = 0.1
    seed: int = 0
    converged: float = 0.8
    shape_prior: bool = True
    principal_components: int | None = None
    momentum: float = 0.7
    keep: float = 0.5
    learning: LearningSettings | None = None
    update_threshold: float = 0.95
    loss_threshold: float = 0.05
    svm_penalty: float = 0.02

    @property
    def regulariser(self) -> Regulariser:
        return Regulariser(self.ridge, self.shape_prior, self.principal_components)
