"""Reads our files back as their programs do, by systemd.syntax(7), systemd.exec(5) and nginx's rules for words."""

import re

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "s": " "}


def unit_settings(text):
    """Each setting as a name and its raw value. systemd ends a line at a null byte or a carriage return too."""
    found, begun = [], ""
    for line in re.split(r"[\n\r\0]", text):
        if line.lstrip().startswith(("#", ";")):
            continue
        line, begun = begun + line, ""
        if (len(line) - len(line.rstrip("\\"))) % 2:
            begun = line[:-1] + " "
        elif line.strip() and not re.fullmatch(r"\[\w+\]", line):
            name, _, value = line.partition("=")
            found.append((name.strip(), value.strip(" \t")))
    return found


def unit_words(value, *, c_escapes=True, variables=False, separators=" \t"):
    """What systemd would expand comes back as `<expanded>`."""
    words, word, quote, rest = [], None, None, iter(value)
    for character in rest:
        if character == "\\":
            following = next(rest)
            if c_escapes:
                following = (
                    chr(int(next(rest) + next(rest), 16)) if following == "x" else _ESCAPES.get(following, following)
                )
            word = (word or "") + following
        elif character in "\"'" and quote in (None, character):
            quote, word = None if quote else character, word or ""
        elif character in separators and not quote:
            words, word = words + [word] * (word is not None), None
        else:
            word = (word or "") + character
    assert not quote
    words += [word] * (word is not None)
    for sign in "%$" if variables else "%":
        words = [
            re.sub(rf"(?s)\{sign}(.?)", lambda m, s=sign: s if m[1] == s else "<expanded>", word) for word in words
        ]
    return words


def environment_file(text):
    found = {}
    while text:
        match = re.match(r"""(?s)(\w+)=(?:"((?:[^"\\]|\\.)*)"|([^\n\r"'\\]*))\n""", text)
        quoted = match[2] and re.sub(r'\\([\\"$`\n])', lambda m: m[1].strip("\n"), match[2])
        found[match[1]], text = quoted or (match[3] or "").strip(" \t"), text[match.end() :]
    return found


def nginx_words(text):
    """With `;`, `{` and `}` as words of their own, and without comments."""
    tokens = re.findall(r"""(?s)#[^\n]*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[;{}]|[^\s;{}]+""", text)
    words = [token[1:-1] if token[0] in "\"'" else token for token in tokens if token[0] != "#"]
    return [re.sub(r"""\\([\\"'ntr])""", lambda m: _ESCAPES.get(m[1], m[1]), word) for word in words]
