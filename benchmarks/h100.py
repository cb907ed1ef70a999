"""Compiles for an H100 on a machine without one, and counts the bytes that the kernels move.

Call `configure_compiler` before JAX starts. Needs the cuda-compiler extra.
"""

import math
import os
import re
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
from jax.experimental import topologies

_DEVICE_DESCRIPTION = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: 85049802752
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 minor: 0 }
}
platform_name: "CUDA" dnn_version_info { major: 9 minor: 12 } runtime_version { major: 13 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")
_INSTRUCTION = re.compile(r"\s+(ROOT )?%(\S+) = (.*?) ([a-z][a-z-]*)\((.*?)\)(?:, (.*))?$")
_CALLEE = re.compile(r"(?:calls|body|to_apply|\w+_computation)=%([\w.-]+)")
_BRANCHES = re.compile(r"branch_computations=\{(.*?)\}")
_WITHOUT_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"}
_PARTIAL_READS = {"gather", "dynamic-slice", "slice"}
_PARTIAL_WRITES = {"scatter": 2, "dynamic-update-slice": 1}  # The index of the update operand.


def configure_compiler() -> None:
    toolkit = f"{sysconfig.get_path('purelib')}/nvidia/cu13"
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    # Autotuning needs the card.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={toolkit} --xla_gpu_autotune_level=0"
    os.environ["PATH"] += f"{os.pathsep}{toolkit}/bin"
    jax.config.update("jax_platforms", "cpu")


def get_devices() -> list[Any]:
    jax.devices()  # Registers the plugin.
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=_DEVICE_DESCRIPTION, topology="1x1x1"
    ).devices


@dataclass(frozen=True)
class Instruction:
    name: str
    shape: str
    opcode: str
    operands: tuple[str, ...]
    attributes: str

    @property
    def size(self) -> int:
        """Of its output, in bytes. A cuBLAS call's workspace, the last output, is not traffic."""
        arrays = _ARRAY.findall(self.shape)
        return sum(
            int(bits or 8) // 8 * math.prod(map(int, filter(None, dimensions.split(","))))
            for bits, dimensions in (arrays[:1] if "__cublas" in self.attributes else arrays)
        )

    @property
    def callees(self) -> list[str]:
        branches = "".join(_BRANCHES.findall(self.attributes))
        return _CALLEE.findall(self.attributes) + re.findall(r"%([\w.-]+)", branches)


@dataclass(frozen=True)
class Program:
    """Optimised HLO, as instructions by computation name."""

    computations: dict[str, dict[str, Instruction]]
    entry: str

    @classmethod
    def parse(cls, text: str) -> Program:
        computations: dict[str, dict[str, Instruction]] = {}
        current: dict[str, Instruction] = {}
        for line in text.splitlines():
            if header := re.match(r"(?:ENTRY )?%(\S+) .*\{$", line):
                current = computations[header[1]] = {}
            elif match := _INSTRUCTION.match(line):
                _, name, shape, opcode, operands, attributes = match.groups("")
                names = tuple(re.findall(r"%([\w.-]+)", operands))
                current[name] = Instruction(name, shape, opcode, names, attributes)
        return cls(computations, re.findall(r"^ENTRY %(\S+)", text, re.MULTILINE)[0])

    def find_instructions(self, opcode: str) -> list[Instruction]:
        everything = (i for body in self.computations.values() for i in body.values())
        return [instruction for instruction in everything if instruction.opcode == opcode]

    def iterate_kernels(self, computation: str) -> Iterator[tuple[Instruction, int]]:
        """Each kernel with its bytes read and written, in every branch.

        A loop counts for its trip count where that is a constant, and otherwise once.
        """
        body = self.computations[computation]
        for instruction in body.values():
            # A cluster is one launch of several fusions.
            is_cluster = instruction.name.startswith("phased_block_cluster")
            if is_cluster or instruction.opcode in ("while", "conditional", "call"):
                trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', instruction.attributes)
                for callee in instruction.callees * (int(trips[1]) if trips else 1):
                    yield from self.iterate_kernels(callee)
            elif instruction.opcode not in _WITHOUT_KERNEL:
                yield instruction, self._count_traffic(instruction, body)

    def _count_traffic(self, kernel: Instruction, body: dict[str, Instruction]) -> int:
        if kernel.opcode != "fusion":
            return kernel.size + sum(body[name].size for name in kernel.operands)
        fused = self.computations[kernel.callees[0]]

        def count_reads(source: Instruction) -> int:
            """A gather from a table, or an update in place, touches only a part of `source`."""
            total = 0
            for user in (i for i in fused.values() if source.name in i.operands):
                is_first = user.operands[0] == source.name
                if user.opcode == "bitcast":
                    total += count_reads(user)
                elif is_first and user.opcode in _PARTIAL_READS:
                    total += user.size
                elif not (is_first and user.opcode in _PARTIAL_WRITES):
                    total += source.size
            return min(total, source.size)

        unwritten = sum(
            i.size - fused[i.operands[_PARTIAL_WRITES[i.opcode]]].size
            for i in fused.values()
            if i.opcode in _PARTIAL_WRITES
        )
        reads = sum(count_reads(i) for i in fused.values() if i.opcode == "parameter")
        return reads + max(kernel.size - max(unwritten, 0), 0)
