"""A plot in a file of its own."""

from pathlib import Path

from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike, require_replaceable_file, write_file

_MARK = "<!-- utgen sweep -->"  # by which utgen knows a plot as its own


def require_plot_file(path: PathLike) -> None:
    if Path(path).suffix.lower() != ".svg":
        raise InputError(f"The plot is an SVG file, so give {path} a name that ends in .svg.")
    require_replaceable_file(path, _MARK)


def write_plot(path: PathLike, svg: str) -> None:
    write_file(path, f"{_MARK}\n{svg}", mark=_MARK)
