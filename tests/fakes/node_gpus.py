"""Linked fake GPUs, with as much of CuPy, NCCL and NVML as the link suite uses.

They keep the rules of the real ones, so that a mistake shows here. Work waits in its stream until
the host waits for it, and each stream has its own clock. A launch or an event needs its GPU to be
current. One thread's calls on several ranks need a group, and a collective starts when the last
rank reaches it. A load from a peer needs peer access, of which a GPU can have eight at a time.
"""

import ctypes
import sys
from collections import defaultdict, deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pynvml
from msgspec.structs import replace

from microbench.harness.context import POISON
from microbench.harness.telemetry import Telemetry
from tests.fakes.gpu import FakeArray, FakeGpu

LAUNCH_S = 20e-6  # What each call costs the host.
LATENCY_S, LOAD_NS = 5e-6, 700
SWITCH = "switch"


def words(rank, index, salt):
    mixed = (index.astype(np.uint64) + (np.uint64(rank) << np.uint64(40))) * np.uint64(
        0x9E3779B97F4A7C15
    ) + np.uint64(salt)
    return ((mixed ^ mixed >> 31) * np.uint64(0xD6E8FEB86659FD93) >> 32).astype(np.uint32)


def _addends(rank, ranks, count, salt):
    return words(rank, np.arange(count), salt) % (2**24 // ranks)


def _at(pointer, count, kind=ctypes.c_uint32):
    return np.ctypeslib.as_array((kind * count).from_address(int(pointer)))


@dataclass
class Card:
    """`links` has the far end of each NVLink: a card's number, SWITCH, or None if it is down."""

    device: object
    links: list = field(default_factory=list)
    link_mbps: int = 26562
    socket: int = 0
    pcie_switch: int | None = None
    errors: int = 0
    recoveries: int = 0


class Nvml:
    NVMLError = pynvml.NVMLError

    def __init__(self, cards):
        self._cards = cards

    def __getattr__(self, name):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    def nvmlDeviceGetHandleByUUID(self, uuid):
        return self._cards[int(uuid.removeprefix("GPU-"))]

    def nvmlDeviceGetPciInfo(self, card):
        number = [each is card for each in self._cards].index(True)
        return SimpleNamespace(busId=f"00000000:{0x9A - number:02X}:00.0")

    def nvmlDeviceGetTopologyCommonAncestor(self, one, other):
        if one.socket != other.socket:
            return pynvml.NVML_TOPOLOGY_SYSTEM
        shared = one.pcie_switch is not None and one.pcie_switch == other.pcie_switch
        return pynvml.NVML_TOPOLOGY_SINGLE if shared else pynvml.NVML_TOPOLOGY_NODE

    def _end(self, card, link, must_be_up=True):
        if link >= len(card.links) or (must_be_up and card.links[link] is None):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return card.links[link]

    def nvmlDeviceGetNvLinkState(self, card, link):
        return int(self._end(card, link, must_be_up=False) is not None)

    def nvmlDeviceGetNvLinkRemoteDeviceType(self, card, link):
        is_switch = self._end(card, link) == SWITCH
        return pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH if is_switch else 0

    def nvmlDeviceGetNvLinkRemotePciInfo(self, card, link):
        if (end := self._end(card, link)) == SWITCH:
            return SimpleNamespace(busId="00000000:07:00.0")
        return self.nvmlDeviceGetPciInfo(self._cards[end])

    def nvmlDeviceGetFieldValues(self, card, wanted):
        answers = (pynvml.c_nvmlFieldValue_t * len(wanted))()
        for answer, (name, link) in zip(answers, wanted, strict=True):
            value = self._fields(card, link).get(name) if link < len(card.links) else None
            answer.nvmlReturn = pynvml.NVML_ERROR_NOT_SUPPORTED if value is None else 0
            answer.valueType, answer.value.ullVal = 3, value or 0
        return answers

    def _fields(self, card, link):
        """Each generation answers to its own. The first link has all the errors."""
        major, is_up = card.device.capability[0], card.links[link] is not None
        errors, recoveries = (0, 0) if link else (card.errors, card.recoveries)
        if major == 8:
            named = {"SPEED_MBPS_COMMON": card.link_mbps, "CRC_FLIT_ERROR_COUNT_TOTAL": errors}
            named["RECOVERY_ERROR_COUNT_TOTAL"] = recoveries
        elif major == 9:
            named = {"ERROR_DL_CRC": errors, "ERROR_DL_RECOVERY": recoveries}
            named |= {"GET_STATE": int(is_up), "GET_SPEED": card.link_mbps * is_up}
        else:  # Its idle links sleep.
            named = {"COUNT_SYMBOL_ERRORS": errors, "COUNT_LINK_RECOVERY_EVENTS": recoveries}
            named |= {"GET_STATE": 2 * is_up, "GET_SPEED": card.link_mbps * is_up}
        return {getattr(pynvml, f"NVML_FI_DEV_NVLINK_{k}"): v for k, v in named.items()}


class CudaError(Exception):
    def __init__(self, status):
        self.status = status


class NcclError(CudaError):
    pass


class Array(FakeArray):
    def __array_finalize__(self, parent):
        self.gpu = getattr(parent, "gpu", None)

    def get(self):
        self.gpu.wait()
        return np.array(self)


class Gpu(FakeGpu):
    def __init__(self, node, ordinal):
        card = node.cards[ordinal]
        super().__init__(card.device)
        self.telemetry = Telemetry(Nvml(node.cards), str(ordinal), card.device.name, False)
        self.node, self.ordinal, self.stream = node, ordinal, SimpleNamespace(ptr=100 + ordinal)
        self.queue, self.clock, self.peers = deque(), 0.0, set()

    @contextmanager
    def selected(self):
        earlier, self.node.current = self.node.current, self
        try:
            yield
        finally:
            self.node.current = earlier

    def enqueue(self, work):
        """`work` is given the stream's time, and returns what it takes."""
        assert self.node.current is self, "another GPU is current"
        self.node.now += LAUNCH_S
        self.queue.append((self.node.now, work))

    def wait(self):
        while self.queue:
            self.step()
        self.node.now = max(self.node.now, self.clock)

    def step(self):
        enqueued, work = self.queue.popleft()
        self.clock = max(self.clock, enqueued)
        seconds = work(self.clock) or 0  # A collective moves the clock itself.
        self.clock += seconds

    def empty(self, shape, dtype=np.uint8):
        array = np.zeros(shape, dtype).view(Array)
        array.gpu = self
        self.node.memory.append(array)
        self.fill(array, POISON)
        return array

    def zeros(self, shape, dtype=np.uint8):
        array = self.empty(shape, dtype)
        self.fill(array, 0)
        return array

    def upload(self, host):
        array = self.empty(host.shape, host.dtype)
        self.wait()
        array[...] = host
        return array

    def fill(self, array, byte):
        self.enqueue(lambda _: array.view(np.uint8).fill(byte))

    def pinned(self, count):
        return np.zeros(count, np.uint8)

    def transfer(self, target, source, count):
        def copy(_):
            ctypes.memmove(target, source, count)
            self.node.on_arrival(receiver, _at(target, count // 4))
            return count / 1e9 / self.node.copy_rate(self.ordinal, receiver, direct)

        receiver = self.node.owner(target).ordinal
        direct = receiver in {self.ordinal, *self.peers}
        self.enqueue(copy)

    def load(self, kernel, cubin):
        assert not cubin or self.device.arch.target in cubin, "built for another architecture"
        if kernel.name in self.kernels:  # Waking the GPU is no part of what is tested here.
            return super().load(kernel, cubin)
        run = getattr(self, f"_{kernel.name}")

        def launch(blocks, threads, *arguments):
            assert all(each.gpu is self for each in arguments if isinstance(each, Array))
            self.enqueue(lambda now: run(now, *arguments))

        return launch

    def _hold(self, now, flags, longest_ns):
        if _at(flags, 2)[0]:
            return max(0, self.node.released() - now)
        _at(flags, 2)[1] = 1
        return longest_ns / 1e9

    def _fill_words(self, _, data, count, rank, salt):
        data[:count] = words(rank, np.arange(count), salt)

    def _fill_addends(self, _, data, count, rank, ranks, salt):
        data.view(np.float32)[:count] = _addends(rank, ranks, count, salt)

    def _count_words(self, _, data, count, block, first_rank, offset, salt, right):
        index = np.arange(count)
        expected = words(first_rank + index // block, offset + index % block, salt)
        right[0] += np.count_nonzero(data[:count] == expected)

    def _count_sums(self, _, data, count, ranks, salt, right):
        expected = sum(_addends(rank, ranks, count, salt) for rank in range(ranks))
        right[0] += np.count_nonzero(data.view(np.float32)[:count] == expected)

    def _chase(self, _, chain, hops, outcome):
        assert self.node.owner(chain).ordinal in {self.ordinal, *self.peers}, "illegal address"
        place, nodes = 0, _at(chain, 2**19)
        for _ in range(hops):
            place = nodes.item(place)
        outcome[:] = place, hops * LOAD_NS


class Node:
    """Rates are in GB/s. `rates` has those of particular pairs, and `bus_rate` is NCCL's."""

    def __init__(self, cards, rate=370, bus_rate=460, rates=None, peer_access=True):
        self.cards, self.rate, self.bus_rate, self.rates = cards, rate, bus_rate, rates or {}
        self.peer_access, self.memory, self.now = peer_access, [], 0.0
        self.gpus = [Gpu(self, ordinal) for ordinal in range(len(cards))]
        self.current, self.group = self.gpus[0], None
        self.on_collective = lambda kind: None
        self.latency_s, self._released = LATENCY_S, 0.0
        self.on_arrival = lambda ordinal, arrived: None

    def owner(self, pointer):
        return next(a.gpu for a in self.memory if 0 <= int(pointer) - a.data.ptr < a.nbytes)

    def released(self):
        """When the host let the streams go, which was after it had enqueued everything."""
        self._released = max([self._released, *(g.queue[-1][0] for g in self.gpus if g.queue)])
        return self._released

    def copy_rate(self, sender, receiver, direct):
        rate = self.rates.get((sender, receiver), self.rate)
        return rate if direct or not self.peer_access else 10

    def install(self, setitem, setattr):
        """Puts itself in the place of CuPy and NCCL."""
        from microbench.suites.link import nccl

        runtime = SimpleNamespace(
            deviceCanAccessPeer=lambda one, other: self.peer_access and one != other,
            deviceEnablePeerAccess=self._enable,
            deviceDisablePeerAccess=lambda peer: self.current.peers.remove(peer),
            CUDARuntimeError=CudaError,
        )
        cuda = SimpleNamespace(runtime=runtime, Event=self._event, get_elapsed_time=self._elapsed)
        setitem(sys.modules, "cupy.cuda", cuda)
        library = SimpleNamespace(
            NcclCommunicator=SimpleNamespace(initAll=self._init_all),
            groupStart=lambda: setattr(self, "group", defaultdict(list)),
            groupEnd=self._end_group,
            get_version=lambda: 22809,
            NcclError=NcclError,
            NCCL_FLOAT32=7,
            NCCL_SUM=0,
        )
        setattr(nccl, "library", lambda: library)
        nccl.communicators.cache_clear()
        nccl.settings.cache_clear()

    def _enable(self, peer):
        if peer in self.current.peers or len(self.current.peers) == 8:
            raise CudaError(704 if peer in self.current.peers else 711)
        self.current.peers.add(peer)

    def _event(self):
        event = SimpleNamespace(gpu=self.current, time=None)

        def record(stream):
            assert stream is event.gpu.stream, "an event of another GPU"
            event.gpu.enqueue(lambda now: setattr(event, "time", now))

        event.record = record
        return event

    def _elapsed(self, start, end):
        assert start.gpu is end.gpu
        return (end.time - start.time) * 1e3

    def _init_all(self, ordinals):
        assert len(set(ordinals)) == len(ordinals)
        self.ranks = [self.gpus[ordinal] for ordinal in ordinals]
        for gpu in self.ranks if self.peer_access else ():
            gpu.peers |= set(ordinals) - {gpu.ordinal}

        def recorder(rank, name):
            def call(*arguments):
                assert self.group is not None, "one thread's calls hang outside a group"
                assert arguments[-1] == self.ranks[rank].stream.ptr
                assert self.owner(arguments[0]) is self.ranks[rank]
                self.group[rank].append((name, *arguments[:-1]))

            return call

        names = ("allReduce", "allGather", "send", "recv")
        return [
            SimpleNamespace(**{name: recorder(rank, name) for name in names})
            for rank in range(len(ordinals))
        ]

    def _end_group(self):
        calls, self.group, arrived = self.group, None, []
        assert len(calls) == len(self.ranks), "a rank is missing, so the rest hang"

        def join(gpu):
            arrived.append(gpu)
            if len(arrived) > 1:
                return
            for other in self.ranks:
                while other not in arrived:
                    other.step()
            seconds = self.latency_s + self._exchange(calls) / 1e9 / self.bus_rate
            end = max(each.clock for each in self.ranks) + seconds
            for each in self.ranks:
                each.clock = end

        for gpu in self.ranks:
            with gpu.selected():
                gpu.enqueue(lambda _, gpu=gpu: join(gpu))

    def _exchange(self, calls):
        """Returns the bytes that each rank had to send."""
        n, firsts = len(calls), [calls[rank][0] for rank in range(len(calls))]
        kind = firsts[0][0]
        self.on_collective(kind)
        if kind == "send":
            sends = {(r, c[4]): c for r in calls for c in calls[r] if c[0] == "send"}
            for rank, own in calls.items():
                for _, target, count, _, peer in (c for c in own if c[0] == "recv"):
                    _at(target, count)[:] = _at(sends.pop((peer, rank))[1], count)
                    self.on_arrival(self.ranks[rank].ordinal, _at(target, count))
            assert not sends, "a send with no receive hangs"
            return (n - 1) * count * 4
        count = firsts[0][3]
        if kind == "allReduce":
            result = sum(_at(call[1], count, ctypes.c_float) for call in firsts).view(np.uint32)
        else:
            result = np.concatenate([_at(call[1], count) for call in firsts])
        for gpu, call in zip(self.ranks, firsts, strict=True):
            _at(call[2], len(result))[:] = result
            self.on_arrival(gpu.ordinal, _at(call[2], len(result)))
        return (n - 1) * count * 4 * (2 / n if kind == "allReduce" else 1)


def cards(device, count, links=lambda number: [], **fields):
    """`fields` may be functions of the card's number."""
    device = replace(device, pcie_generation=5, pcie_width=16, max_pcie_width=16)
    return [
        Card(
            replace(device, card_id=f"card{number}"),
            links(number),
            **{name: each(number) if callable(each) else each for name, each in fields.items()},
        )
        for number in range(count)
    ]
