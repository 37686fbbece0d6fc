"""Hub names, against a stand-in for the hub that answers inside this process."""

import hashlib

import httpx2
import huggingface_hub
import pytest
from huggingface_hub.utils._http import default_client_factory

from utgen_golden.formats.model_folder import read_model
from utgen_support.errors import InputError

NAME, COMMIT = "someone/tiny", "a" * 40


class Hub:
    def __init__(self, folder):
        self.files = {file.name: file.read_bytes() for file in folder.iterdir()}
        self.sent, self.reachable, self.cut = [], True, None

    def answer(self, request):
        path = request.url.path
        if not self.reachable:
            raise httpx2.ConnectError("no route")
        if NAME not in path:
            return httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        if "/tree/" in path:
            listing = [
                {"type": "file", "path": k, "size": len(v), "oid": digest(v)} for k, v in self.files.items()
            ]
            return httpx2.Response(200, json=listing)
        if path.startswith("/api/"):
            return httpx2.Response(200, json={"id": NAME, "sha": COMMIT})
        data = self.files[name := path.rpartition("/")[2]]
        headers = {"X-Repo-Commit": COMMIT, "ETag": digest(data), "Content-Length": str(len(data))}
        if request.method == "HEAD":
            return httpx2.Response(200, headers=headers)
        self.sent.append(name)
        return httpx2.Response(200, headers=headers, content=data[:-9] if name == self.cut else data)


def digest(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(checkpoint, monkeypatch, tmp_path):
    hub = Hub(checkpoint("ouro"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=httpx2.MockTransport(hub.answer)))
    yield hub
    huggingface_hub.set_client_factory(default_client_factory)


def test_only_what_is_needed_is_fetched_and_only_once(hub):
    hub.files |= {"modeling_ouro.py": b"raise SystemExit", "pytorch_model.bin": b"pickled"}
    assert not read_model(NAME, weights=False).has_weights
    assert sorted(hub.sent) == ["config.json", "generation_config.json"]
    reply = read_model(NAME).decode([1], 3)
    assert hub.sent[2:] == ["model.safetensors"]
    hub.reachable = False
    assert read_model(NAME).decode([1], 3) == reply


def test_a_local_folder_wins(hub, tmp_path):
    (tmp_path / NAME).mkdir(parents=True)
    with pytest.raises(InputError, match="is not a model folder"):
        read_model(NAME)


def test_a_wrong_name_and_no_network_are_told_apart(hub):
    with pytest.raises(InputError, match="someone/else is neither a folder nor a model"):
        read_model("someone/else")
    hub.reachable = False
    with pytest.raises(InputError, match="cannot be reached"):
        read_model(NAME)


def test_a_broken_download_and_a_damaged_cache(hub, tmp_path):
    hub.cut = "model.safetensors"
    with pytest.raises(InputError, match="broke off"):
        read_model(NAME)
    hub.cut = None
    assert read_model(NAME).has_weights
    next(tmp_path.glob("cache/*/snapshots/*/model.safetensors")).write_bytes(b"rubbish")
    with pytest.raises(InputError, match=r"cut short.* delete .*models--someone--tiny$"):
        read_model(NAME)


def test_refusals_come_before_the_weights(hub):
    hub.files["config.json"] = b'{"model_type": "mamba"}'
    with pytest.raises(InputError, match="mamba"):
        read_model(NAME)
    assert "model.safetensors" not in hub.sent


def test_pickled_weights_are_not_fetched(hub):
    hub.files["pytorch_model.bin"] = hub.files.pop("model.safetensors")
    with pytest.raises(InputError, match="never pickled"):
        read_model(NAME)
