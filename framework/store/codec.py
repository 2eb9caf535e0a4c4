"""Values of the model to JSON and back, in the pinned words."""

import json
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from itertools import filterfalse
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import attrs
from cattrs import Converter, ForbiddenExtraKeysError, transform_error
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn_from_attrs, override
from cattrs.preconf.json import make_converter
from cattrs.v import format_exception

from framework.store.pins import Pins


class UnpinnedError(Exception):
    """The model and the pins disagree: a mistake in the code, and not in anyone's state."""

    def __str__(self) -> str:
        return f"{super().__str__()}: see framework/store/pins.py"


class UnknownWordError(ValueError):
    """What is stored has a word that is not pinned."""


class Codec:
    def __init__(
        self,
        keys: Mapping[type, Pins],
        values: Mapping[Any, Pins],
        tags: Mapping[Any, Mapping[str, type]],
    ) -> None:
        self._keys, self._values, self._tags = keys, values, tags
        self._checked: set[Any] = set()
        self._quick = self._converter(detailed_validation=False)
        self._quick.register_structure_hook_factory(_is_sequence, _sequence_reader)
        self._thorough = self._converter(detailed_validation=True)  # only to say what is wrong

    def dumps(self, value: Any) -> str:
        return json.dumps(self._quick.unstructure(value))

    def loads(self, text: str, kind: Any) -> Any:
        """Raises ValueError, with the cause and its place."""
        document = json.loads(text)
        try:
            return self._quick.structure(document, kind)
        except Exception:
            try:
                self._thorough.structure(document, kind)
            except Exception as error:
                raise ValueError(transform_error(error, format_exception=_cause)[0]) from error
            raise

    def check(self, kind: Any) -> None:
        """Raises UnpinnedError unless all that a value of this type can hold is pinned."""
        seen, waiting = set(), [kind]
        while waiting:
            if (each := waiting.pop()) not in seen and each not in self._checked:
                seen.add(each)
                waiting += self._checked_parts(each)
        self._checked |= seen

    def _checked_parts(self, kind: Any) -> Iterable[Any]:
        """The types within one that is itself in order."""
        if attrs.has(kind):
            self._check_class(kind)
            return get_type_hints(kind).values()
        if options := _options(kind):
            check_names(getattr(kind, "__name__", kind), options, self._values.get(kind))
        elif get_origin(kind) in (Union, UnionType):
            self._check_union(kind)
        return get_args(kind)

    def _check_class(self, kind: type) -> None:
        fields = attrs.fields_dict(kind)
        check_names(kind.__name__, fields, self._keys.get(kind))
        pins = self._keys[kind]
        for key in pins.added.split():
            if fields[name := pins.names()[key]].default is attrs.NOTHING:
                raise UnpinnedError(f"{kind.__name__}.{name} needs a default, for older rows")

    def _check_union(self, union: Any) -> None:
        members = set(get_args(union)) - {NoneType}
        if len(members) > 1 and members != set(self._tags.get(union, {}).values()):
            raise UnpinnedError(f"each member of {union} needs a tag")

    def _converter(self, *, detailed_validation: bool) -> Converter:
        converter = make_converter(forbid_extra_keys=True, detailed_validation=detailed_validation)
        converter.register_structure_hook_factory(attrs.has, self._object_reader)
        converter.register_unstructure_hook_factory(attrs.has, self._object_writer)
        converter.register_structure_hook_factory(_is_literal, self._word_reader)
        converter.register_unstructure_hook_factory(_is_literal, self._word_writer)
        for enum in filterfalse(_is_literal, self._values):  # by class, to outrank `str`'s hooks
            converter.register_structure_hook(enum, self._word_reader(enum))
            converter.register_unstructure_hook(enum, self._word_writer(enum))
        converter.register_structure_hook_factory(self._tags.__contains__, self._union_reader)
        return converter

    def _object_reader(self, kind: type, converter: Converter) -> Callable[..., Any]:
        self.check(kind)
        keys: Any = {name: override(rename=key) for key, name in self._keys[kind].names().items()}
        return make_dict_structure_fn(kind, converter, **keys)

    def _object_writer(self, kind: type, converter: Converter) -> Callable[..., Any]:
        self.check(kind)
        pins, fields = self._keys[kind], attrs.fields_dict(attrs.resolve_types(kind))
        keys: Any = {
            name: override(rename=key, omit_if_default=key in pins.added.split())
            for key, name in pins.names().items()
        }
        in_order = [fields[name] for name in keys]
        return make_dict_unstructure_fn_from_attrs(in_order, kind, converter, **keys)

    def _word_reader(self, kind: Any) -> Callable[..., Any]:
        self.check(kind)
        options = _options(kind)
        values = {word: options[name] for word, name in self._values[kind].names().items()}

        def read(word: Any, _: Any) -> Any:
            if word not in values:
                raise UnknownWordError(f"unknown value {json.dumps(word)}")
            return values[word]

        return read

    def _word_writer(self, kind: Any) -> Callable[..., Any]:
        return {name: word for word, name in self._values[kind].names().items()}.__getitem__

    def _union_reader(self, union: Any, converter: Converter) -> Callable[..., Any]:
        tags = self._tags[union]

        def read(value: Any, _: Any) -> Any:
            for tag, member in tags.items():
                if tag in value:
                    return converter.structure(value, member)
            raise UnknownWordError(f"none of the keys {', '.join(tags)}")

        return read


def check_names(owner: object, names: Iterable[str], pins: Pins | None) -> None:
    """Each of Python's names must have one word, and each word a name."""
    unpinned = list(names)
    for word, name in pins.names().items() if pins else ():
        if name not in unpinned:
            raise UnpinnedError(f"the stored {word!r} stands for {name!r}, which {owner} lacks")
        unpinned.remove(name)
    if unpinned:
        raise UnpinnedError(f"{unpinned[0]!r} of {owner} has no stored word")


def _is_sequence(kind: Any) -> bool:
    return get_origin(kind) is tuple and get_args(kind)[-1] is ...


def _sequence_reader(kind: Any, converter: Converter) -> Callable[..., Any]:
    """cattrs's own looks the items' hook up for each tuple, in a fifth of a load's time."""
    item = get_args(kind)[0]
    read = converter.get_structure_hook(item)
    return lambda values, _: tuple([read(value, item) for value in values])


def _is_literal(kind: Any) -> bool:
    return get_origin(kind) is Literal


def _options(kind: Any) -> dict[str, Any]:
    """The values of an enum or a literal, by their text."""
    if isinstance(kind, type) and issubclass(kind, Enum):
        return {member.value: member for member in kind}
    return {value: value for value in get_args(kind)} if _is_literal(kind) else {}


def _cause(error: BaseException, kind: type | None) -> str:
    if isinstance(error, ForbiddenExtraKeysError):
        return f"unknown key {json.dumps(min(error.extra_fields))}"
    return str(error) if isinstance(error, UnknownWordError) else format_exception(error, kind)
