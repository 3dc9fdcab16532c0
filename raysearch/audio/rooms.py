"""A clip as a microphone across a room would hear it."""

from functools import lru_cache

import numpy as np

from raysearch.audio.waveform import SAMPLE_RATE, Waveform

ROOMS = 8
_SOUND_M_A_SECOND = 343
_USUAL_ROOM_M, _USUAL_REVERBERATION_S = np.array([6.0, 4.5, 3.0]), 0.5
_DISTANCE_M = 1.5


def in_a_room(waveform: Waveform, reverberation_s: float, room: int) -> Waveform:
    """As long and as loud as it was."""
    response = impulse_response(reverberation_s, room)
    size = 1 << (len(waveform) + len(response)).bit_length()
    heard = np.fft.irfft(np.fft.rfft(waveform, size) * np.fft.rfft(response, size), size)[: len(waveform)]
    return (heard * np.linalg.norm(waveform) / (np.linalg.norm(heard) or 1)).astype(np.float32)


@lru_cache(maxsize=4 * ROOMS)
def impulse_response(reverberation_s: float, room: int) -> Waveform:
    """From the source's mirror images in a box (Allen and Berkley, 1979). It begins with the direct sound.

    The echoes fall by 60 dB in `reverberation_s`. A longer time gets a larger room, so the work stays the same.
    """
    random = np.random.default_rng(room)
    sides = _USUAL_ROOM_M * random.uniform(0.8, 1.2, 3) * max(reverberation_s / _USUAL_REVERBERATION_S, 1)
    source, angle = sides * random.uniform(0.45, 0.55, 3), random.uniform(0, 2 * np.pi)
    microphone = source + _DISTANCE_M * np.array([np.cos(angle), np.sin(angle), 0])
    reach_m, offsets = _DISTANCE_M + _SOUND_M_A_SECOND * reverberation_s, []
    for side, at, listener in zip(sides, source, microphone, strict=True):
        walls = 2 * side * np.arange(-int(reach_m / side / 2) - 1, int(reach_m / side / 2) + 2)
        offsets.append(np.r_[walls + at, walls - at] - listener)
    metres = np.sqrt(sum(np.square(axis) for axis in np.ix_(*offsets))).ravel()
    metres = np.sort(metres[metres < reach_m])
    delays_s = (metres - metres[0]) / _SOUND_M_A_SECOND
    # Echoes of one sign would pile up into a rumble that no room has.
    signs = np.r_[1, random.choice([-1, 1], len(metres) - 1)]
    sizes = signs * 1e-3 ** (delays_s / reverberation_s) * metres[0] / metres
    return np.bincount(np.round(delays_s * SAMPLE_RATE).astype(np.intp), sizes).astype(np.float32)
