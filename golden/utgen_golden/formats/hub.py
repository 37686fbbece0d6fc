"""Fetching a published model's files into Hugging Face's cache."""

import glob
import re
from pathlib import Path

from utgen_golden.support.errors import InputError
from utgen_golden.support.progress import stage

# These are older than the hub's owners, and are still known by their bare names. Any other bare name is far
# likelier to be a mistyped folder, and is not sent to the network.
_OWNERS = {
    **dict.fromkeys(("gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl"), "openai-community"),
    **dict.fromkeys(("t5-small", "t5-base", "t5-large", "t5-3b", "t5-11b"), "google-t5"),
    "distilgpt2": "distilbert",
}
_PART = r"\w[\w.-]*"
_NAME = re.compile(rf"({_PART}/{_PART}|{'|'.join(_OWNERS)})(@{_PART}(/{_PART})*)?", re.ASCII)


def is_hub_name(name: str) -> bool:
    """OWNER/MODEL, perhaps with @ and a branch, a tag or a commit."""
    return _NAME.fullmatch(name) is not None


class HubModel:
    """All its files are of one `commit`, which the first fetch finds, even if the branch moves meanwhile."""

    def __init__(self, name: str) -> None:
        self.name = name
        repository, _, self._revision = name.partition("@")
        self.repository = f"{_OWNERS[repository]}/{repository}" if repository in _OWNERS else repository
        self.commit: str | None = None
        self._wanted: list[str] = []

    def fetch(self, *files: str) -> Path:
        """The folder with those of `files` that the model has. Once they are there, it needs no network."""
        # These take a third of a second to import, which only a hub name should pay.
        import httpx2
        from huggingface_hub import errors, snapshot_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        self._wanted += map(glob.escape, files)  # The library complains of a list that matches nothing.
        revision = self.commit or self._revision or None
        try:
            with stage(f"Fetching {self.name}"), disable_progress_bars():
                folder = Path(
                    snapshot_download(self.repository, revision=revision, allow_patterns=self._wanted)
                )
        except (httpx2.HTTPError, OSError, errors.HFValidationError) as error:
            raise InputError(self._explain(error)) from None
        self.commit = folder.name
        return folder

    def _explain(self, error: Exception) -> str:
        from huggingface_hub import errors

        name = self.name
        if isinstance(error, errors.GatedRepoError):
            return f"{name} is gated: accept its terms on huggingface.co, and set HF_TOKEN"
        if isinstance(error, errors.RevisionNotFoundError):
            revision = self._revision or "main"
            return f"{self.repository} has no branch, tag or commit {revision}; check its spelling"
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        refused = isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403, 404)
        if refused or isinstance(cause, errors.HFValidationError):
            return (
                f"{name} is neither a folder nor a model that Hugging Face's hub offers; check its spelling, "
                "or set HF_TOKEN if it is private"
            )
        reason = str(cause or error).strip().partition("\n")[0][:200]
        if isinstance(error, errors.LocalEntryNotFoundError):
            return (
                f"{name} is not a folder, and Hugging Face's hub cannot be reached for it ({reason}); "
                "check the network, or give a folder that holds the model"
            )
        return f"the download of {name} broke off ({reason}); check the network and the disk, and try again"
