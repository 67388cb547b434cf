#!/usr/bin/env python3
"""Checks the manual's links, and runs or compiles the examples of the guide and the README.

    check.py links
    check.py cpp BUILD [PAGE...]       against BUILD, installed in a scratch folder
    check.py python                    with the package and the command of this interpreter
    check.py typescript NODE_MODULES   which has the package; mirrorbus and tsc are on the PATH

Each code block of those pages has a mark after its language:

    run          Runs in the page's scratch folder. Blocks of one language make one program.
    output       The page must print these lines, in order. "..." stands for any text.
    file=NAME    Is saved under this name, for the blocks that run.
    compile      C++ statements, which may use context.h; or TypeScript, which is type-checked.
    from=PATH    Is quoted, but for its indentation, from this file of the tests.
    skip=REASON  Is not checked.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/guide/*.md"))]
FENCE = re.compile(r"^([ \t]*)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
MARK = re.compile(r"(sh|python|ts) run|(cpp|ts) compile|text output|\w+ (file|from|skip)=\S+")
PATIENCE_SECONDS = 900  # One page builds the whole library.


class CheckError(Exception):
    pass


@dataclass
class Block:
    page: Path
    line: int
    info: str  # What follows the fence: the language and the mark.
    code: str


def blocks_of(page):
    text = page.read_text()
    return [
        Block(page, text.count("\n", 0, fence.start()) + 1, fence[2], fence[3])
        for fence in FENCE.finditer(text)
    ]


def code_of(blocks, info):
    return "".join(block.code for block in blocks if block.info == info)


def language_of(page):
    """The step that checks this page's examples."""
    languages = {block.info.split(" ")[0] for block in blocks_of(page)}
    return "python" if "python" in languages else "typescript" if "ts" in languages else "cpp"


def unindented(code):
    return re.sub(r"(?m)^ +", "", code)


def wrong_marks():
    for page in PAGES:
        blocks = blocks_of(page)
        for block in blocks:
            if not MARK.fullmatch(block.info):
                yield f"{page}:{block.line}: the block needs a mark; see {HERE}/check.py"
            path = block.info.partition(" from=")[2]
            if path and unindented(block.code) not in unindented((ROOT / path).read_text()):
                yield f"{page}:{block.line}: the block is not in {path}"
        infos = {block.info for block in blocks}
        if any("file=" in info for info in infos) and not any(" run" in info for info in infos):
            yield f"{page}: nothing runs that could use its files"
        if language_of(page) != "cpp" and "cpp compile" in infos:
            yield f"{page}: no step compiles C++ on a page of another language"
        if language_of(page) == "python" and infos & {"ts run", "ts compile"}:
            yield f"{page}: no step checks both Python and TypeScript"


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links():
    """Links in Markdown, pages that other files name, and pages that the index lacks."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    unlisted = set(ROOT.glob("docs/**/*.md")) - {ROOT / "docs/README.md"}
    for file in filter(Path.is_file, (ROOT / name for name in names)):
        for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text(errors="replace")):
            if not (ROOT / name).exists():
                yield f"{file}: there is no {name}"
        if file.suffix != ".md":
            continue
        for link in re.findall(r"\]\((?!\w+://)([^)]+)\)", prose_of(file)):
            path, _, anchor = link.partition("#")
            target = (file.parent / path).resolve() if path else file
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                yield f"{file}: the link to {link} is broken"
            if file == ROOT / "docs/README.md":
                unlisted.discard(target)
    yield from (f"{page}: the index does not list it" for page in unlisted)


def run(command, folder, environment=None):
    """Gives the standard output, and ends whatever the command left running."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=errors,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        out.seek(0)
        errors.seek(0)
        if process.wait() != 0:
            raise CheckError(f"it ended with {process.returncode}:\n{out.read()}{errors.read()}")
        return out.read()


def free_ports():
    """A free port in place of each that the manual uses."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return {"7400": str(a.getsockname()[1]), "7401": str(b.getsockname()[1])}


def expect_lines(expected, printed):
    lines = iter(printed.splitlines())
    for line in expected.splitlines():
        pattern = re.compile(".*".join(map(re.escape, line.split("..."))))
        if not any(map(pattern.fullmatch, lines)):
            raise CheckError(f"it did not print {line}, but:\n{printed}")


def run_page(page, folder, node_modules=None):
    ports = free_ports()
    blocks = blocks_of(page)
    for block in blocks:
        block.code = re.sub(r"(?<=:)740[01]\b", lambda port: ports[port[0]], block.code)
        if name := block.info.partition(" file=")[2]:
            (folder / name).write_text(block.code)
    (folder / "third_party").mkdir()
    (folder / "third_party/mirrorbus").symlink_to(ROOT)

    # A command on each line: `set -e` would overlook a failure before an `&&`.
    script = "set -euo pipefail\n" + code_of(blocks, "sh run").replace(" && ", "\n")
    if python := code_of(blocks, "python run"):
        (folder / "page.py").write_text(python)
        script += f"'{sys.executable}' page.py\n"
    if node_modules:
        (folder / "node_modules").symlink_to(node_modules)
        (folder / "package.json").write_text('{"type": "module"}')
        unrun = [f"async () => {{\n{b.code}}};\n" for b in blocks if b.info == "ts compile"]
        (folder / "page.ts").write_text(code_of(blocks, "ts run") + "".join(unrun))
        script += "tsc --strict --module nodenext --target es2022 page.ts\nnode page.js\n"

    environment = {k: v for k, v in os.environ.items() if not k.startswith("MIRRORBUS_")}
    environment["MIRRORBUS_BROKER"] = f"tcp://127.0.0.1:{ports['7400']}"
    environment["XDG_STATE_HOME"] = str(folder / "state")
    expect_lines(code_of(blocks, "text output"), run(["bash", "-c", script], folder, environment))


def compile_statements(pages, folder):
    """Compiles each `cpp compile` block as the body of a function."""
    blocks = [block for page in pages for block in blocks_of(page) if block.info == "cpp compile"]
    functions = [
        f'void Block{number}() {{\n#line {block.line + 1} "{block.page}"\n{block.code}}}\n'
        for number, block in enumerate(blocks)
    ]
    (folder / "blocks.cc").write_text('#include "context.h"\n' + "".join(functions))
    run(["cmake", "-G", "Ninja", "-S", HERE / "statements", "-B", folder], folder)
    run(["cmake", "--build", folder], folder)


def failed_examples(language, arguments, scratch):
    pages = [page for page in PAGES if language_of(page) == language]
    node_modules = Path(arguments[0]).resolve() if language == "typescript" else None
    if language == "cpp":
        build, *names = arguments
        pages = [Path(name).resolve() for name in names] or pages
        run(["cmake", "--install", Path(build).resolve(), "--prefix", scratch], scratch)
        os.environ["PATH"] = f"{scratch}/bin:{os.environ['PATH']}"  # CMake searches there too.
    if not pages:
        yield f"no page has examples in {language}"

    def new_folder():
        return Path(tempfile.mkdtemp(dir=scratch))

    with ThreadPoolExecutor(2) as pool:
        jobs = {page: pool.submit(run_page, page, new_folder(), node_modules) for page in pages}
        if language == "cpp":
            jobs["the C++ statements"] = pool.submit(compile_statements, pages, new_folder())
    for name, job in jobs.items():
        try:
            job.result()
        except CheckError as error:
            yield f"{name}: {error}"


def main():
    match sys.argv[1:]:
        case ["links"]:
            failures = [*wrong_marks(), *broken_links()]
        case ["cpp", _, *_] | ["python"] | ["typescript", _]:
            with tempfile.TemporaryDirectory() as scratch:
                failures = list(failed_examples(sys.argv[1], sys.argv[2:], Path(scratch)))
        case _:
            failures = [__doc__]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
