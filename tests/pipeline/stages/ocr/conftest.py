import pytest

from m4c.pipeline.stages import ocr
from m4c.pipeline.stages.ocr.settings import OcrSettings


@pytest.fixture(scope="package")
def engine():
    return ocr.load(OcrSettings(), "cpu", 1)
