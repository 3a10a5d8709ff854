"""Reading by hand, on videos of a simulated hand.

    python -m benchmarks.by_hand grades --out grades.jsonl [--slides 60] [--field-mm2 0.002]
    python -m benchmarks.by_hand counts [--real FOLDER --real-um-per-px F] [--videos 4]
    python -m benchmarks.by_hand photos --real FOLDER --real-um-per-px F
    python -m benchmarks.by_hand speed [--minutes 10] [--clip-s 30]

Run again with the same file, `grades` resumes. These are simulator figures, not clinical evidence.
"""

import argparse
import csv
import json
import multiprocessing
import resource
import tempfile
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import smearscope
from smearscope.analysis.images import decode, encode, read_rgb
from smearscope.analysis.video import Video
from smearscope.scope.by_hand.reading import HandReading, HandRequest
from smearscope.scope.protocol import load_protocol
from smearscope.scope.slide_job import ScanRequest, read_slide
from smearscope.simulators.hand import Hand, Moment, good_start_um
from smearscope.simulators.truth import IN_FOCUS_UM, bacilli_in
from testkit import hands
from testkit.rigs import SMALL, AutomaticOperator, counted, simulated, slide

AFB_PER_FIELD = {"negative": 0, "scanty": 0.05, "1+": 0.4, "2+": 4, "3+": 20}
SMALL_PX, UM_PER_PX = (640, 448), 0.186
CLIP_FRAMES, MOST_CLIPS = 50, 50


def grade_both_ways(index, field_mm2, debris):
    """Scan one slide with motors, and read it by hand until the computer says that it is enough."""
    kind, seed = list(AFB_PER_FIELD)[index % len(AFB_PER_FIELD)], 700_000 + index
    protocol = load_protocol({"afb": {"fields_for_negative": 100}})
    smaller = protocol.afb.model_copy(update={"standard_field_mm2": field_mm2})  # past its limit
    protocol = protocol.model_copy(update={"afb": smaller})
    smear = {
        "seed": seed,
        "afb_per_field": AFB_PER_FIELD[kind] * 0.02 / field_mm2,
        "artefacts_per_field": debris,
        "thickness": np.random.default_rng(seed).uniform(0.6, 1.5),
        "size_um": SMALL["simulator"]["slide"]["size_um"],
    }
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder)
        with simulated(SMALL, slide(**smear), {"simulator": {"seed": seed}}) as (microscope, bench):
            motors = read_slide(microscope, ScanRequest("S-1", protocol), data, AutomaticOperator())
            true_afb = {"motors": bacilli_in(bench, counted(motors))}
        camera = hands.hand_camera(SMALL_PX, **smear)
        hand = Hand(camera.slide.geometry, good_start_um(camera), camera.view_um, seed)
        reading = HandReading(HandRequest("S-1", "afb", protocol), data, SMALL_PX, UM_PER_PX)
        moments, shown = hand.moments(frames_per_s=8), []
        for _ in range(MOST_CLIPS):
            shown += islice(moments, CLIP_FRAMES)
            clip = hands.film(data / "clip.mp4", camera, shown[-CLIP_FRAMES:], 8)
            for pixels in Video(clip).frames():
                reading.add_frame(pixels, UM_PER_PX)
            reading.catch_up()
            if reading.counted.grade:
                break
        by_hand = reading.finish("clip.mp4")
    true_afb["hand"] = hands.bacilli_in_focus(camera, shown)
    keys = "grade", "afb_count", "doubtful_objects", "standard_fields"
    results = {"motors": motors.summary(), "hand": by_hand.summary()}
    figures = {
        way: {key: each[key] for key in keys} | {"true_afb": true_afb[way]}
        for way, each in results.items()
    }
    return {"index": index, "kind": kind, "model": results["hand"]["model"]} | figures


def grades(options):
    options.out.touch()
    rows = [json.loads(line) for line in options.out.read_text().splitlines()]
    for index in range(len(rows), options.slides):
        rows.append(grade_both_ways(index, options.field_mm2, options.debris))
        with options.out.open("a") as file:
            print(json.dumps(rows[-1]), file=file)
    differing = [row for row in rows if row["hand"]["grade"] != row["motors"]["grade"]]
    print(f"Same grade as with motors: {len(rows) - len(differing)} of {len(rows)}")
    for way in ("hand", "motors"):
        missed = sum(row["kind"] != "negative" == row[way]["grade"] for row in rows)
        print(f"Positive slides called negative, by {way}: {missed}")
    print(*differing, sep="\n")


def counts(options):
    """Compare the area and the bacilli that videos are counted as with the truth."""
    smear = {"afb_per_field": 15}
    if options.real:
        smear = {"folder": options.real, "folder_um_per_px": options.real_um_per_px}
    for index in range(options.videos):
        seed, disc_um = 711_000 + index, 100 if index % 2 else None
        camera = hands.hand_camera(
            (640, 560) if disc_um else SMALL_PX, UM_PER_PX, disc_um, seed, **smear
        )
        moments = hands.hand_moments(camera, options.frames, seed=seed)
        with tempfile.TemporaryDirectory() as data:
            video = hands.film(Path(data) / "slide.mp4", camera, moments)
            scan = smearscope.import_images(video, "S-1", data=data, um_per_px=UM_PER_PX)
            frames = np.array([hands.small(each) for each in Video(video).frames()])
            twice, accepted = hands.counted_twice(scan, moments, frames)
            blurs_um = [
                hands.blur_um(camera, moments[hands.moment_of(each.image, frames)])
                for each in scan.fields
            ]
        areas = np.array([each.standard_fields for each in scan.fields])
        share = areas.sum() * 0.02 / hands.area_in_focus_mm2(camera, moments)
        blurred = areas[np.array(blurs_um) > 0.8].sum() / areas.sum()
        print(
            f"{'Disc' if disc_um else 'Full frame'}: area {share:.1%} of the truth, "
            f"{blurred:.1%} of it over 0.8 um from focus; "
            f"{twice} of {accepted} bacilli counted twice",
            flush=True,
        )


def photos(options):
    """Read real overlapping photos, whose offsets are known, as the page's upload does."""
    with (options.real / "offsets.csv").open() as file:
        pairs = [row for row in csv.DictReader(file) if int(row["sift_inliers"]) >= 15]
    corners = {pairs[0]["a"]: 0j}
    for row in pairs * len(pairs):  # place the group that the first pair belongs to
        offset = complex(float(row["dx"]), float(row["dy"]))
        if row["a"] in corners:
            corners.setdefault(row["b"], corners[row["a"]] + offset)
        elif row["b"] in corners:
            corners[row["a"]] = corners[row["b"]] - offset
    images = [read_rgb(options.real / "images" / name) for name in sorted(corners)]
    corners_px, um_per_px = [corners[name] for name in sorted(corners)], options.real_um_per_px
    frame_px = width, height = images[0].shape[1::-1]
    with tempfile.TemporaryDirectory() as data:
        request = HandRequest("S-1", "afb", load_protocol())
        reading = HandReading(request, Path(data), frame_px, um_per_px)
        for each in images:
            reading.add_photo(each, um_per_px)
        scan = smearscope.open_scan(reading.finish("photos").folder)
        moments = [Moment(um_per_px * each) for each in corners_px]
        twice, accepted = hands.counted_twice(scan, moments, np.array([*map(hands.small, images)]))
    grid = (np.arange(0, width, 8) + 1j * np.arange(0, height, 8)[:, None]).ravel()
    cells = np.unique([grid + 8 * np.round(each / 8) for each in corners_px])
    true_fields = len(cells) * (8 * um_per_px) ** 2 / 20_000
    print(
        f"{len(images)} photos, {len(images) * len(grid) / len(cells):.1f} deep: area "
        f"{scan.manifest.findings.standard_fields / true_fields:.1%} of what they cover; "
        f"{twice} of {accepted} bacilli counted twice"
    )


def speed(options):
    """Time 1080p frames as they come from a browser, as a clip, and as that clip repeated."""
    camera = hands.hand_camera((1920, 1080), 0.093, seed=720_000, afb_per_field=1)
    moments = hands.hand_moments(camera, options.clip_s * 30, 30, 720_000)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder)
        clip = hands.film(data / "clip.mts", camera, moments, 30)
        time_live(Video(clip).frames(), moments, data)
        for repeats in (1, round(60 * options.minutes / options.clip_s)):
            with (video := data / "slide.mts").open("wb") as file:  # this format can be joined so
                file.writelines([clip.read_bytes()] * repeats)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                frames, cpu_s, peak_mb, fields = pool.apply(time_import, (video,))
            print(
                f"A video of {frames / 30:.0f} s and {fields:.1f} fields: {cpu_s:.0f} s of CPU, "
                f"{peak_mb:.0f} MB at most",
                flush=True,
            )


def time_live(frames, moments, data):
    """Use CPU time, by thread. Following and analysis each have a core when there are two."""
    reading = HandReading(HandRequest("S-1", "afb", load_protocol()), data, (1920, 1080), 0.093)
    following_s, ringing_s, frames_ready, is_ringed = [], [], 0, False
    for pixels, moment in zip(frames, moments, strict=False):
        jpeg, before = encode(pixels, ".jpg"), reading.counted
        started = time.thread_time(), time.process_time()
        reading.add_frame(decode(jpeg), 0.093, is_live=True)
        following_s.append(time.thread_time() - started[0])
        reading.wait_for_analysis()
        if moment.velocity_um_s:
            frames_ready, is_ringed = 0, False
        elif reading.counted.views > before.views and not is_ringed:
            ringing_s.append(frames_ready / 30 + time.process_time() - started[1])
            is_ringed = True
        else:  # the clock starts once the stage has truly stopped, in focus
            frames_ready += abs(moment.defocus_um) <= IN_FOCUS_UM
    reading.abandon()
    print(f"Decoding and following: {1 / np.mean(following_s):.0f} frames a second on one core")
    median_ms, slow_ms = 1000 * np.percentile(ringing_s, [50, 90])
    print(f"From a pause to its rings: median {median_ms:.0f} ms, 90% within {slow_ms:.0f} ms")


def time_import(video):
    cv2.setNumThreads(1)
    started_s, frames = time.process_time(), []
    scan = smearscope.import_images(
        video, "S-1", data=video.parent, um_per_px=0.093, progress=lambda *_: frames.append(1)
    )
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    fields = scan.manifest.findings.standard_fields
    return len(frames), time.process_time() - started_s, peak_mb, fields


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["grades", "counts", "photos", "speed"])
    parser.add_argument("--out", type=Path, default=Path("grades.jsonl"))
    parser.add_argument("--slides", type=int, default=60)
    parser.add_argument("--field-mm2", type=float, default=0.002, help="a small one is quicker")
    parser.add_argument("--debris", type=float, default=0, help="objects in each 0.02 mm2")
    parser.add_argument("--clip-s", type=int, default=30, help="the long video repeats this much")
    parser.add_argument("--videos", type=int, default=4)
    parser.add_argument("--frames", type=int, default=700, help="in each video, at 15 a second")
    parser.add_argument("--real", type=Path, help="a folder of real fields")
    parser.add_argument("--real-um-per-px", type=float)
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    {"grades": grades, "counts": counts, "photos": photos, "speed": speed}[options.measure](options)


if __name__ == "__main__":
    main()
