"""An OCR engine of your own: the built-in one, after the contrast of faded print has been restored.

m4c init . --set ocr.engine=faded_print:FadedPrint
dvc exp run -S ocr.options.cutoff=2
"""

from PIL import Image, ImageOps

from m4c.pipeline.base.settings import Section
from m4c.pipeline.stages.ocr.rapid import Engine
from m4c.pipeline.store.records import Ocr


class FadedPrint(Engine):
    class Options(Section):
        cutoff: float = 0.5
        """The percentage of the darkest pixels that become black, and of the lightest that become white."""

    def read(self, image: Image.Image) -> Ocr:
        return super().read(ImageOps.autocontrast(image, self.options.cutoff, preserve_tone=True))
