"""One module for each family of file formats. Each has `read(path, as_mask) -> Stored`."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from rfseg.data.formats.stored import Stored, Unusable
from rfseg.data.names import family
from rfseg.errors import RfsegError


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into an error that names it."""
    try:
        yield
    except RfsegError:
        raise
    except Unusable as error:
        raise RfsegError(f"{path} {error}") from error
    except ImportError as error:
        raise RfsegError(f"{path} needs a library that is missing ({error}). Reinstall rfseg.") from error
    except MemoryError as error:
        raise RfsegError(f"{path} does not fit in memory. Crop it, or use a machine with more.") from error
    except PermissionError as error:
        raise RfsegError(f"{path} may not be read. Check its permissions.") from error
    except Exception as error:  # on damaged bytes the libraries raise every kind
        detail = (str(error).strip() or type(error).__name__).splitlines()[-1][:200]
        raise RfsegError(
            f"{path} is damaged, cut short, or not in the format that its name says ({detail}). "
            "Copy or export it again."
        ) from error


def load(path: Path, as_mask: bool) -> Stored:
    """Decode a file, or the folder of a DICOM series. Call it inside `blaming`."""
    if not path.exists():
        raise Unusable("does not exist. Check the path.")
    kind = "dicom" if path.is_dir() else family(path)
    if kind is None or not (path.is_dir() or path.is_file()):
        raise Unusable(
            "is not in a format that rfseg reads. Give NIfTI, Analyze (the .hdr), MGZ, NRRD, MetaImage, "
            "DICOM, PNG, TIFF, JPEG or BMP."
        )
    return module_for(kind).read(path, as_mask)


def module_for(kind: str) -> ModuleType:
    """A family's module, whose library is imported only now."""
    return import_module(f"{__name__}.{kind}")
