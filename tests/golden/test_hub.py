"""Hub names, against a stand-in for the hub that answers inside this process."""

import hashlib
import json
import re

import httpx2
import huggingface_hub
import pytest
import safetensors.numpy
from huggingface_hub.utils._http import default_client_factory

import utgen
from utgen_golden.formats.model_folder import read_model
from utgen_golden.support.errors import InputError

NAME, COMMIT, OTHER = "someone/tiny", "a" * 40, "b" * 40


class Hub:
    def __init__(self, folder):
        self.files = {file.name: file.read_bytes() for file in folder.iterdir()}
        self.sent, self.reachable, self.cut = [], True, None
        self.name, self.branches, self.commits = NAME, {"main": COMMIT}, {COMMIT: self.files}

    def answer(self, request):
        path = request.url.path
        if not self.reachable:
            raise httpx2.ConnectError("no route")
        if self.name not in path:
            return httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        asked = re.search(r"/(?:tree|resolve)/([^/]+)|/revision/(.+)", path)
        revision = asked[1] or asked[2] if asked else "main"
        if (commit := self.branches.get(revision, revision)) not in self.commits:
            return httpx2.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        files = self.commits[commit]
        if "/tree/" in path:
            listing = [
                {"type": "file", "path": k, "size": len(v), "oid": digest(v)} for k, v in files.items()
            ]
            return httpx2.Response(200, json=listing)
        if path.startswith("/api/"):
            return httpx2.Response(200, json={"id": self.name, "sha": commit})
        data = files[name := path.rpartition("/")[2]]
        headers = {"X-Repo-Commit": commit, "ETag": digest(data), "Content-Length": str(len(data))}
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


def doubled(data):
    return safetensors.numpy.save({name: 2 * tensor for name, tensor in safetensors.numpy.load(data).items()})


def size(model):
    return abs(model.decoder.embedding).sum()


def test_one_file_of_weights_goes_before_an_index_that_was_left_behind(hub):
    weights = hub.files.pop("model.safetensors")
    index = json.dumps({"weight_map": {"lm_head.weight": "old.safetensors"}})
    hub.files |= {"model.safetensors.index.json": index.encode(), "old.safetensors": weights}
    old = read_model(NAME)
    hub.branches["main"], hub.commits[OTHER] = OTHER, hub.files | {"model.safetensors": doubled(weights)}
    assert size(read_model(NAME)) == 2 * size(old)
    hub.reachable = False
    assert size(read_model(NAME)) == 2 * size(old)


def test_all_files_are_of_one_commit_though_the_branch_moves(hub, monkeypatch):
    hub.commits[OTHER] = hub.files | {"model.safetensors": b"pushed during the download"}
    download = huggingface_hub.snapshot_download

    def download_and_push(*arguments, **keywords):
        folder, hub.branches["main"] = download(*arguments, **keywords), OTHER
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_and_push)
    model = read_model(NAME)
    assert (model.has_weights, model.checkpoint.commit) == (True, COMMIT)


def test_a_revision_is_a_branch_or_a_commit(hub):
    hub.branches["refs/pr/1"] = OTHER
    hub.commits[OTHER] = hub.files | {"model.safetensors": doubled(hub.files["model.safetensors"])}
    for revision in ("refs/pr/1", OTHER):
        model = read_model(f"{NAME}@{revision}")
        assert (size(model), model.checkpoint.commit) == (2 * size(read_model(NAME)), OTHER)
    with pytest.raises(InputError, match="someone/tiny has no branch, tag or commit v9"):
        read_model(f"{NAME}@v9")


def test_only_the_hubs_oldest_models_need_no_owner(hub):
    hub.name = "openai-community/gpt2"
    assert read_model("gpt2").checkpoint.commit == read_model("gpt2@main").checkpoint.commit == COMMIT
    with pytest.raises(InputError, match="gtp2 is neither a folder nor a bundled example"):
        read_model("gtp2")


def test_an_adapter_and_an_unread_tokenizer_are_seen_on_the_hub_too(hub):
    hub.files["vocab.json"] = b"{}"
    with pytest.raises(InputError, match=r"vocab\.json"):
        read_model(NAME).parse("1 2")
    hub.branches["main"], hub.commits[OTHER] = OTHER, {"adapter_config.json": b"{}"}
    with pytest.raises(InputError, match=r"has adapter_config\.json"):
        read_model(NAME)


def test_a_core_records_the_commit_and_is_named_without_it(hub, monkeypatch, tmp_path):
    def stop(core):
        raise InterruptedError(core)

    hub.branches["refs/pr/1"] = COMMIT
    monkeypatch.setattr("utgen.commands.flow.lint", stop)
    with pytest.raises(InterruptedError, match=r"^tiny-core$"):
        utgen.flow(f"{NAME}@refs/pr/1", lanes=2, slots=1, context=4)
    assert json.loads((tmp_path / "tiny-core" / "core.json").read_text())["commit"] == COMMIT
