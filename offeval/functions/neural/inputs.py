"""What a network is fed: standardised columns, or images with their channels first."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from offeval.arrays import Encoded, Floats
from offeval.functions.embedding import Embedding
from offeval.spaces import Schema

DECORRELATION = 0.5
SMALLEST_IMAGE_SIDE = 8


@dataclass(frozen=True, eq=False)
class Pixels:
    """One centre and one spread serve all pixels, since a convolution treats all places alike."""

    shape: tuple[int, ...]
    """Three sizes, in the order of the space."""
    centre: float
    spread: float

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __call__(self, matrix: Encoded) -> Floats:
        images = ((matrix.astype(np.float32) - self.centre) / self.spread).reshape(-1, *self.shape)
        return np.moveaxis(images, 3, 1) if self.shape[2] < self.shape[0] else images


def image_shape(schema: Schema) -> tuple[int, ...] | None:
    """An image is a Box of two or three axes, of which two are long enough to convolve."""
    shape = schema.space.shape if isinstance(schema.space, spaces.Box) else ()
    if len(shape) not in (2, 3):
        return None
    shape = (1, *shape)[-3:]
    return shape if min(shape[1], max(shape[0], shape[2])) >= SMALLEST_IMAGE_SIDE else None


def observation_inputs(schema: Schema, sample: Encoded, decorrelate: bool) -> Pixels | Embedding:
    if shape := image_shape(schema):
        few = sample[:256].astype(np.float64)
        return Pixels(shape, float(few.mean()), float(few.std()) or 1.0)
    return Embedding.fit(schema, sample, DECORRELATION * decorrelate)
