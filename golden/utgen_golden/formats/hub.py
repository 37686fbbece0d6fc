"""Fetching a published model's files into Hugging Face's cache."""

import re
from collections.abc import Sequence
from pathlib import Path

from utgen_support.errors import InputError
from utgen_support.progress import stage


def is_hub_name(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII) is not None


def fetch(name: str, files: Sequence[str]) -> Path:
    """The folder that holds those of `files` that the model has. Once they are there, it needs no network."""
    # These take a third of a second to import, which only a hub name should pay.
    import httpx2
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    unknown = f"{name} is neither a folder nor a model that Hugging Face's hub offers"
    try:
        with stage(f"Fetching {name}"), disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=list(files)))
    except errors.GatedRepoError:
        raise InputError(f"{name} is gated: accept its terms on huggingface.co, and set HF_TOKEN") from None
    except (httpx2.HTTPError, OSError, errors.HFValidationError) as error:
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        refused = isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403, 404)
        if refused or isinstance(cause, errors.HFValidationError):
            raise InputError(f"{unknown}; check its spelling, or set HF_TOKEN if it is private") from None
        reason = str(cause or error).strip().partition("\n")[0][:200]
        if isinstance(error, errors.LocalEntryNotFoundError):
            raise InputError(
                f"{name} is not a folder, and Hugging Face's hub cannot be reached for it ({reason}); "
                "check the network, or give a folder that holds the model"
            ) from None
        raise InputError(
            f"the download of {name} broke off ({reason}); check the network and the disk, and try again"
        ) from None
