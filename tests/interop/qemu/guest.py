"""Boots Debian's kernel under QEMU with the binary in its initramfs, and gives what `init` printed."""

import re
import shutil
import subprocess
from pathlib import Path

from rig import binary, corpus, tools

HERE = Path(__file__).parent
MODULES = ["crc32_generic", "rdma_rxe", "veth", "sch_netem", "e1000"]
PROGRAMS = ["ip", "tc", "rdma", "ethtool", "ib_write_bw"]
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
E1000_PROFILE = """
extends = "linux"
[detect]
drivers = ["e1000"]
[ethtool]
rx_bytes = "rx_bytes"
rx_broadcast = "rx_packets"
"""


def run(*command: object, folder: Path | None = None) -> str:
    done = subprocess.run([str(word) for word in command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


def kernel() -> tuple[Path, str]:
    """The folder and release of Debian's newest Linux 6.12, unpacked and never installed."""
    found = run(
        "apt-cache", "search", "--names-only", r"^linux-image-6\.12\.[0-9]+\+deb[0-9]+-amd64-unsigned"
    )
    versions: list[str] = re.findall(r"^linux-image-(\S+)-amd64-unsigned ", found, re.M)
    version = max(versions, key=lambda text: [int(number) for number in re.findall(r"\d+", text)])
    root, release = tools() / f"linux-{version}", f"{version}-amd64"
    if not (root / "unpacked").exists():
        root.mkdir(exist_ok=True)
        parts = [
            f"image-{release}-unsigned",
            f"headers-{release}",
            f"headers-{version}-common",
            f"kbuild-{version}",
        ]
        run("apt-get", "download", *(f"linux-{part}" for part in parts), folder=root)
        for package in root.glob("*.deb"):
            run("dpkg-deb", "-x", package, root)
            package.unlink()
        if not (root / "lib/modules" / release / "kernel").exists():
            shutil.rmtree(root / "lib", ignore_errors=True)
            (root / "lib").symlink_to("usr/lib")
        run("depmod", "-b", root, release)
        (root / "unpacked").touch()
    return root, release


def eeprom(name: str, size: int) -> str:
    """A module dump as a C initialiser, in which page P starts at 128 + 128 P."""
    image, page = bytearray(size), 0
    for line in (corpus() / "host/eeprom" / name).read_text().splitlines():
        if line.startswith("["):
            page = 0 if line == "[lower]" else int(line.strip("[]"), 16)
        else:
            offset, _, data = line.partition(":")
            at = 128 * page + int(offset, 16)
            image[at : at + 16] = bytes.fromhex(data)
    return ",".join(map(str, image))


def stand_in(root: Path, release: str, folder: Path) -> Path:
    """Builds the module that has the stand-in NICs."""
    listing = re.findall(r"(\S+): (\d+)", (corpus() / "host/ethtool/mlx5-S.txt").read_text())
    names, values = ",".join(f'"{name}"' for name, _ in listing), ",".join(value for _, value in listing)
    folder.mkdir()
    (folder / "dumps.h").write_text(
        f"static const char names[][ETH_GSTRING_LEN] = {{{names}}};\n"
        f"static const u64 values[] = {{{values}}};\n"
        f"static const u8 cmis[] = {{{eeprom('cmis-qsfpdd-400g-dr4.hex', 128 * 19)}}};\n"
        f"static const u8 sff8636[] = {{{eeprom('sff8636-qsfp28-optic.hex', 640)}}};\n"
    )
    (folder / "Kbuild").write_text("obj-m := stand_in.o\n")
    shutil.copy(HERE / "stand_in.c", folder)
    headers = root / "usr/src" / f"linux-headers-{release}"
    common = headers.with_name(headers.name.replace("amd64", "common"))
    settings = [f"M={folder}", "CC=gcc", "CONFIG_DEBUG_INFO_BTF_MODULES="]
    run("make", "-C", headers, "-f", common / "Makefile", *settings, "modules")
    return folder / "stand_in.ko"


def initramfs(root: Path, release: str, scratch: Path) -> Path:
    tree = scratch / "tree"

    def put(source: Path | str, path: Path | str) -> None:
        target = tree / str(path).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)

    provider = next(LIBRARIES.glob("libibverbs/librxe-*.so"))
    programs = {name: shutil.which(name) or name for name in PROGRAMS} | {"fabricscope": str(binary())}
    for name, path in programs.items():
        put(path, f"usr/bin/{name}")
    linked = re.findall(r"(/\S+) \(0x", run("ldd", provider, *programs.values()))
    loaded: list[Path | str] = [provider, LIBRARIES / "libgcc_s.so.1", "/etc/libibverbs.d/rxe.driver"]
    for file in {*linked, *loaded, "/bin/busybox"}:
        put(file, file)
    put(HERE / "init", "init")
    run("strip", tree / "usr/bin/fabricscope")
    for folder in ["busybox", "dev", "proc", "sys", "modules", "profiles/nic"]:
        (tree / folder).mkdir(parents=True)
    (tree / "etc/passwd").write_text("root:x:0:0::/:/busybox/sh\nnobody:x:65534:65534::/:/busybox/sh\n")
    (tree / "profiles/nic/e1000.toml").write_text(E1000_PROFILE)

    needs = run("modprobe", "-d", root, "-S", release, "--show-depends", "-a", *MODULES)
    for order, module in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", needs, re.M))):
        put(module, f"modules/{order:02}-{Path(module).name}")
    run("unxz", *tree.glob("modules/*.xz"))
    put(stand_in(root, release, scratch / "stand_in"), "modules/99-stand_in.ko")
    run("sh", "-c", "chmod 755 . && find . | cpio --quiet -o -H newc >../initramfs", folder=tree)
    return scratch / "initramfs"


def boot(scratch: Path) -> dict[str, str]:
    """The guest's two e1000 NICs are cabled to each other and to nothing else."""
    root, release = kernel()
    machine = "-accel tcg -cpu max -smp 2 -m 1024 -display none -vga none -no-reboot"
    nics = " ".join(f"-netdev hubport,id=n{n},hubid=0 -device e1000,netdev=n{n},romfile=" for n in (0, 1))
    run(
        *f"timeout 900 qemu-system-x86_64 {machine} {nics}".split(),
        *("-serial", "file:console", "-serial", "file:sections"),
        *("-kernel", root / f"boot/vmlinuz-{release}", "-initrd", initramfs(root, release, scratch)),
        *("-append", "console=ttyS0 quiet panic=-1"),
        folder=scratch,
    )
    print((scratch / "console").read_text(errors="replace"))
    _, *sections = re.split(r"=== (.+)\n", (scratch / "sections").read_text())
    return dict(zip(sections[::2], sections[1::2], strict=True))
