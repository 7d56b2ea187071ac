"""What a network expects of its input, as plain data."""

from typing import Annotated, Literal

from pydantic import Field

from idadv.config.schema import MAX_IMAGE_SIZE, Positive, Settings

Side = Annotated[int, Field(ge=1, le=MAX_IMAGE_SIZE)]


class InputSpec(Settings):
    """The steps, in order. The defaults leave a [0, 1] image unchanged."""

    size: tuple[Side, Side] | None = None  # height and width; the whole frame is resized, never cropped
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    bgr: bool = False
    standardise: bool = False  # each image by its own mean and deviation, in place of `mean` and `std`
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[Positive, Positive, Positive] = (1.0, 1.0, 1.0)
