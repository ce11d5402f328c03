"""Generate the validation set from the training faces that `ccr train` holds out.

It writes `stills` and one directory of videos per scene. Each is an input for `ccr evaluate`.
"""

import shutil
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from tqdm import tqdm

import ccr_jax as ccr
from ccr_jax.datasets.discovery import find_labelled_images
from ccr_jax.datasets.splits import split_faces
from ccr_jax.io.video_writer import open_video_writer

FRAME_RATE = 25


def main(
    training_directory: Path,
    output_directory: Path,
    videos_per_scene: int = 30,
    frame_count: Annotated[int, typer.Option("--frames")] = 120,
) -> None:
    path_pairs, faces = find_labelled_images(training_directory), ccr.read_faces(training_directory)
    paths_by_face_id = {id(face): pair for face, pair in zip(faces, path_pairs, strict=True)}
    held_out = split_faces(faces, ccr.TrainingSettings().held_out)[1]

    stills_directory = output_directory / "stills"
    stills_directory.mkdir(parents=True, exist_ok=True)
    for index, face in enumerate(held_out):
        for path in paths_by_face_id[id(face)]:
            shutil.copyfile(path, stills_directory / f"{index:03}{path.suffix}")

    names = list(ccr.SCENES)
    indices = np.random.default_rng(0).permutation(len(held_out))[: videos_per_scene * len(names)]
    for seed, index in enumerate(tqdm(indices)):
        name, face = names[seed % len(names)], held_out[index]
        animation = ccr.animate(face.read(), face.landmarks, ccr.SCENES[name], frame_count, seed)
        path, track = output_directory / name / f"{name}_{index:03}.mp4", []
        with open_video_writer(path, Fraction(FRAME_RATE)) as writer:
            for frame_index, (pixels, landmarks) in enumerate(animation):
                writer.write_frame(frame_index / FRAME_RATE, pixels)
                track.append(landmarks)
        np.save(path.with_suffix(".npy"), np.array(track, np.float32))


if __name__ == "__main__":
    typer.run(main)
