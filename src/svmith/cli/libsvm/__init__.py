"""`svmith libsvm`: LIBSVM's programs, with their flags, files and result lines."""

from svmith.cli.libsvm.commands import libsvm

__all__ = ["libsvm"]
