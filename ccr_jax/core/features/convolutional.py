"""The learned feature map: a small convolutional network, with one projection per point."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ccr_jax.core.backend import matvec
from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.pytree import static, tagged_pytree

Activations = Float[Array, "rows columns channels"]

STEM_STRIDE = 4

_LOG_OFFSET = 0.04  # Keeps the logarithm from amplifying the noise in shadows.
_CONTRAST_FLOOR = 0.1


@tagged_pytree("conv_layer")
class ConvLayer:
    """A square convolution, zero-padded only at stride 1. Kernel rows are (y, x, channel)."""

    kernel: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __call__(self, inputs: Activations, stride: int = 1) -> Activations:
        side = round((len(self.kernel) / inputs.shape[-1]) ** 0.5)
        kernel = self.kernel.reshape(side, side, inputs.shape[-1], -1).astype(inputs.dtype)
        outputs = lax.conv_general_dilated(
            *(inputs[None], kernel, (stride, stride), "SAME" if stride == 1 else "VALID"),
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            precision=lax.Precision.HIGHEST,
        )
        return outputs[0] + self.bias[None, None]


@tagged_pytree("conv_feature_map")
class ConvFeatureMap:
    """An encoder and decoder, whose fields have stride 8 at scale 0 and stride 16 at scale 1.

    Attributes:
        stem: Filters of 8x8 pixels.
        encoder: The layers at strides 4, 8 and 16. The last two blocks start by downsampling.
        upsampler: Maps each cell of stride 16 to four cells of stride 8.
        decoder: The layers after the upsampler, at stride 8.
        readouts: Per scale, each point's projection of the channels.
        crop_size: 4 more than a multiple of 16.
    """

    stem: ConvLayer
    encoder: tuple[tuple[ConvLayer, ...], ...]
    upsampler: ConvLayer
    decoder: tuple[ConvLayer, ...]
    readouts: tuple[Float[Array, "points features channels"], ...]
    crop_size: int = static()

    def field(self, crop: Float[Array, "size size"]) -> tuple[Activations, Activations]:
        fine = _apply_layers(self.encoder[0], self._apply_stem(crop))
        middle = _apply_layers(self.encoder[1], fine, stride=2)
        coarse = _apply_layers(self.encoder[2], middle, stride=2)
        merged = jax.nn.relu(middle + _depth_to_space(self.upsampler(coarse)))
        return _apply_layers(self.decoder, merged), coarse

    def describe(self, field: tuple[Activations, ...], points: Points, scale: int) -> Array:
        """Interpolate bilinearly by a matrix product, because a gather is slow to differentiate."""
        cells, stride = field[scale], 2 * STEM_STRIDE * 2**scale
        positions = jnp.clip((points - (STEM_STRIDE + stride - 1) / 2) / stride, 0, len(cells) - 1)
        grid = jnp.arange(len(cells), dtype=points.dtype)
        wx, wy = jax.nn.relu(1 - abs(positions.T[..., None] - grid[None, None]))
        weights = (wy[:, :, None] * wx[:, None]).reshape(len(points), -1)
        channels = matvec("ng,gc->nc", weights, cells.reshape(-1, cells.shape[-1]))
        return matvec("nkc,nc->nk", self.readouts[scale], channels)

    def _apply_stem(self, crop: Float[Array, "size size"]) -> Activations:
        """Apply zero-mean filters to the log intensity, which cancels gain; normalise contrast."""
        kernel = self.stem.kernel - self.stem.kernel.mean(0, keepdims=True)
        log_intensity = jnp.log(jnp.maximum(crop, 0) + _LOG_OFFSET)[..., None]
        edges = ConvLayer(kernel, jnp.zeros_like(self.stem.bias))(log_intensity, STEM_STRIDE)
        normalised = edges * lax.rsqrt((edges**2).mean(-1, keepdims=True) + _CONTRAST_FLOOR**2)
        return jax.nn.relu(normalised + self.stem.bias[None, None])


def _apply_layers(layers: tuple[ConvLayer, ...], inputs: Activations, stride: int = 1) -> Array:
    """`stride` applies to the first layer. A layer that preserves the shape is residual."""
    for index, layer in enumerate(layers):
        outputs = layer(inputs, 1 if index else stride)
        inputs = jax.nn.silu(inputs + outputs if outputs.shape == inputs.shape else outputs)
    return inputs


def _depth_to_space(inputs: Activations) -> Activations:
    side = len(inputs)
    return inputs.reshape(side, side, 2, -1).swapaxes(1, 2).reshape(2 * side, 2 * side, -1)
