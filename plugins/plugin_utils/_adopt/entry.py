"""One launch as an entry of `llm_models`."""

from __future__ import annotations

import contextlib
import json
import posixpath
import re
from dataclasses import dataclass
from typing import Any

import yaml

from ...module_utils._paths import KEY_VARIABLES
from .._engines.spelling import SPELLINGS
from .._problems import BadInput
from .._wishes.wish import FORMS
from . import places, variables
from .docker import unresolved
from .flags import Option, from_config, read_options, secret_variable, switched
from .formats import ReadBeside
from .words import Command, Note, Word

_KEYS = {
    "vllm": {
        "--max-model-len": "context",
        "--max-num-seqs": "concurrency",
        "--revision": "revision",
        "--dtype": "dtype",
        "--kv-cache-dtype": "kv_cache_dtype",
    },
    "llama_cpp": {"--parallel": "concurrency"},
}
_FILE_FLAGS = re.compile(r"--(mmproj|model-draft|lora|chat-template-file|grammar-file|slot-save-path|ssl-\w+-?file)")
_ADDING_UP = re.compile(
    r"--(middleware|override-(kv|tensor)\S*|lora\S*|logit-bias|dry-sequence-breaker|control-vector\S*)"
)
_QUANTIZATION = re.compile(r"(?i)(?:^|[-._/])((?:UD-)?(?:I?Q\d\w*|B?F16|F32|MXFP4\w*))(?:-\d+-of-\d+)?\.gguf$")


@dataclass
class Entry:
    line: int
    keys: dict[str, Any]
    notes: list[Note]
    has_key: bool


class _Reader:
    def __init__(self, engine: str, command: Command, beside: ReadBeside) -> None:
        self._engine, self._command, self._spelling = engine, command, SPELLINGS[engine]
        self._line, self.notes = command.words[0].line, list[Note]()
        self.has_key = KEY_VARIABLES[engine] in command.env
        typed = read_options(command.words, self._spelling, self.notes)
        implied = self._config(typed, beside) if engine == "vllm" else variables.llama_cpp_options(command, self.notes)
        self._options = [option for option in implied if option.name not in {other.name for other in typed}] + typed

    def _config(self, typed: list[Option], beside: ReadBeside) -> list[Option]:
        for option in [option for option in typed if option.name == "--config" and option.values]:
            typed.remove(option)
            with contextlib.suppress(yaml.YAMLError, BadInput):
                if (text := beside(option.values[0].text)) is not None:
                    return from_config(text, option.line, self._spelling)
            self._note(option.line, "unresolved", f"{option.values[0].text} is not read. Put a copy beside this file.")
        return []

    def _note(self, line: int, kind: str, text: str) -> None:
        self.notes.append(Note(line, kind, text))

    def _take(self, name: str) -> list[Word]:
        """The last one counts, as in both engines."""
        found = [option for option in self._options if option.name == name]
        self._options = [option for option in self._options if option.name != name]
        return found[-1].values if found else []

    def _text(self, name: str) -> str | None:
        return words[0].text if (words := self._take(name)) else None

    def keys(self) -> dict[str, Any]:
        self._drop_secrets()
        if self._command.conditional:
            self._note(self._line, "unresolved", "It starts under a condition. Take it out if it should not run.")
        model, typed_model = self._model()
        self._drop_unknown()
        names = [word.text for word in self._take("--served-model-name")] or (self._text("--alias") or "").split(",")
        names = [name for name in names if name] or [typed_model or ""] * bool(self._engine == "vllm" and typed_model)
        label = self._command.name or posixpath.basename((names[0] if names else model or "model").rstrip("/"))
        keys = {
            "name": re.sub(r"[^a-z0-9._]+", "-", label.lower().removesuffix(".gguf")).strip("-")[:60] or "model",
            "model": model,
            "served_names": names,
            "engine": self._engine,
            **{key: _plain(text) for flag, key in _KEYS[self._engine].items() if (text := self._text(flag))},
            **self._cards(),
        }
        keys |= self._llama_cpp_sizes(keys.pop("concurrency", None)) if self._engine == "llama_cpp" else {}
        listen, port = places.address(
            self._engine, self._text("--host"), self._text("--port"), self._command, self.notes
        )
        keys |= {"listen": listen, "port": _plain(port), "args": self._args()}
        keys["env"] = variables.environment(self._engine, self._command, self.notes)
        idle: tuple[object, ...] = (None, [], {}, "auto", "-1", "127.0.0.1")
        return {key: keys[key] for key in FORMS if key == "model" or keys.get(key) not in idle}

    def _model(self) -> tuple[str | None, str | None]:
        """As we name it, and as clients have."""
        if repo := self._text("--hf-repo"):
            quantization = _QUANTIZATION.search(self._text("--hf-file") or "")
            default = "" if ":" in repo else ":Q4_K_M"  # llama.cpp's own
            if default and not quantization:
                self._note(self._line, "unresolved", "No quantization is named, so `model` has Q4_K_M. Check it.")
            return f"{repo.partition(':')[0]}:{quantization[1]}" if quantization else repo + default, repo
        loose = [option for option in self._options if not option.name and option.values[0].text not in ("$@", "$*")]
        words = self._take("--model")
        if loose and self._engine == "vllm" and (not words or self._options[0] is loose[0]):
            self._options.remove(loose[0])
            words = loose[0].values
        if not words or words[0].unknown:
            self.notes.append(
                unresolved(words[0], "`model`") if words else Note(self._line, "unresolved", "Set `model`.")
            )
            return (words[0].text if words else None), None
        word = words[0]
        if [other.text for option in self._options if option.name == "--tokenizer" for other in option.values] == [
            word.text
        ]:
            self._take("--tokenizer")
        on_hub = self._engine == "vllm" and re.fullmatch(r"\w[\w.-]*/[\w.-]+", word.text) and ".gguf" not in word.text
        if on_hub and self._command.folder and not self._command.container:
            self._note(
                word.line, "unresolved", f"{word.text} is taken for a hub id, not a folder in {self._command.folder}."
            )
        elif on_hub and self._command.container and "huggingface" in " ".join(self._command.container.volumes):
            self._note(
                word.line, "changed", "It is downloaded anew, unless `model` names its folder in that hub cache."
            )
        return word.text if on_hub else places.host_path(word, self._command, self.notes), word.text

    def _drop_secrets(self) -> None:
        for option in list(self._options):
            if (variable := secret_variable(option)) is not None:
                self._options.remove(option)
                self.has_key |= option.name.startswith("--api-key")
                fix = f"Set `{variable}`, from a vault." if variable else "`args` is no place for a secret."
                self._note(option.line, "secret", f"`{option.name or 'A word'}` is left out. {fix}")

    def _drop_unknown(self) -> None:
        self._size_is_known = not any(w.unknown for o in self._options if "-parallel-" in o.name for w in o.values)
        for option in list(self._options):
            word = next((word for word in option.values if word.unknown), None)
            if word:
                self.notes.append(unresolved(word, f"`{option.name}`" if option.name else "A part of the command"))
            elif not option.name:  # not shown, as it may be a key
                self._note(option.line, "unresolved", "A word here belongs to no flag, and is left out.")
            else:
                continue
            self._options.remove(option)

    def _cards(self) -> dict[str, Any]:
        cards, count = places.cards(self._command, self.notes), None
        if self._engine == "vllm":
            self._take("--device")
            sizes = {o.name: o.values[0].text for o in self._options if o.name.endswith("-parallel-size") and o.values}
            count = 1
            for name in ("tensor", "pipeline", "data"):
                size = sizes.get(f"--{name}-parallel-size", "")
                count *= int(size) if size.isdigit() else 1
            if list(sizes) == ["--tensor-parallel-size"] and len(cards or [""] * count) >= count:
                self._take("--tensor-parallel-size")
            if cards and len(cards) > count and self._size_is_known:
                self._note(self._line, "hazard", f"It is given {len(cards)} cards, and its flags use {count}.")
                cards = cards[:count]
        elif (devices := self._text("--device")) is not None:
            numbers = list(map(int, re.findall(r"CUDA(\d+)", devices)))
            cards = [cards[n] if cards and n < len(cards) else str(n) for n in numbers]
            self._note(self._line, "hazard", "`--device` counts as CUDA does, and `gpus` as nvidia-smi does. Check it.")
        if self._engine == "llama_cpp":
            cards = self._in_our_order(cards)
        if cards is None:
            return {"gpu_count": count if count != 1 else None}
        return {"gpus": list(map(_plain, cards)) or "cpu"}

    def _in_our_order(self, cards: list[str] | None) -> list[str] | None:
        """Our units count cards in bus order, and llama.cpp's flags go by their place in the list."""
        given = {option.name: option for option in self._options if option.values}
        if "--split-mode" in given and given["--split-mode"].values[0].text == "none":
            main = self._text("--main-gpu") or "0"
            if not cards:
                self._note(self._line, "hazard", "Its one card was counted as CUDA does, fastest first. Check `gpus`.")
            return [cards[int(main)] if cards and main.isdigit() and int(main) < len(cards) else main]
        if not cards or not all(map(str.isdigit, cards)) or cards == (ordered := sorted(cards, key=int)):
            return cards
        if (split := given.get("--tensor-split")) and len(parts := re.split("[,/]", split.values[0].text)) == len(
            cards
        ):
            split.values[0] = split.values[0]._replace(text=",".join(parts[cards.index(card)] for card in ordered))
        self._note(self._line, "changed", "The cards, and a split, are put in bus order. Check flags that name one.")
        return ordered

    def _llama_cpp_sizes(self, slots: object) -> dict[str, Any]:
        keys: dict[str, Any] = {"concurrency": slots}
        given = {option.name: [word.text for word in option.values] for option in self._options}
        if "--kv-unified" not in given and "".join(given.get("--ctx-size", "")).isdigit():
            keys["context"] = (
                int(self._text("--ctx-size") or 0) // (slots if isinstance(slots, int) and slots else 1) or None
            )
            if slots not in (None, 1):
                self._note(self._line, "changed", "`context` is for one request, and `-c` was for all slots together.")
        if given.get("--cache-type-k") == given.get("--cache-type-v"):
            keys["kv_cache_dtype"], _ = self._text("--cache-type-k"), self._take("--cache-type-v")
        return keys

    def _args(self) -> dict[str, Any]:
        args: dict[str, Any] = {}
        for option in self._options:
            name, takes = option.name.removeprefix("--"), self._spelling.takes.get(option.name)
            values = [self._value(option.name, word) for word in option.values]
            if takes == "nothing" and values:
                values = [switched(option.values[0])]
            if name in args and (takes == "commas" or _ADDING_UP.fullmatch(option.name)):
                values = [*(args[name] if isinstance(args[name], list) else [args[name]]), *values]
            value = values[0] if len(values) == 1 else values or True
            if args.get(name, value) != value and not isinstance(value, list):
                self._note(option.line, "hazard", f"`{option.name}` is given twice. The last one counts.")
            args[name] = value
        return args

    def _value(self, flag: str, word: Word) -> Any:
        def mapped(text: str) -> str:
            is_path = self._command.container and text.startswith("/") and flag not in ("--api-prefix", "--root-path")
            is_file = _FILE_FLAGS.fullmatch(flag) or re.fullmatch(r"(\.\.?|~)/.*|\S+\.jinja2?", text)
            return places.host_path(word._replace(text=text), self._command, self.notes) if is_path or is_file else text

        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(word.text), dict) and found:
                return {key: mapped(item) if isinstance(item, str) else item for key, item in found.items()}
        name, path = (
            parts.groups() if (parts := re.fullmatch(r"([\w.-]+=)(\.{0,2}/.*)", word.text)) else ("", word.text)
        )
        return word.text if flag.endswith("revision") else _plain(name + mapped(path))


def _plain(text: str) -> Any:
    """A number where YAML gives back the same text."""
    if re.fullmatch(r"0|[1-9]\d{0,17}", text):
        return int(text)
    return float(text) if re.fullmatch(r"\d\.\d{1,3}", text) and str(float(text)) == text else text


def read_entry(engine: str, command: Command, beside: ReadBeside) -> Entry:
    reader = _Reader(engine, command, beside)
    keys = reader.keys()
    if "revision" in keys:
        keys["revision"] = str(keys["revision"])
    return Entry(command.words[0].line, keys, reader.notes, reader.has_key)
