#!/bin/sh
# Retrain the shipped `learned` model. After an interruption, the same command resumes training.
# DATA contains faces/train (300-W), faces/extra (AFLW and WFLW) and clips (labelled videos).
set -eu
data_directory=${1:?usage: retrain_learned.sh DATA [CHECKPOINT [OPTION...]]}
[ $# -ge 2 ] || set -- "$1" "$(dirname "$0")/../checkpoints/learned" --overwrite
checkpoint=$2
shift 2
ccr train "$data_directory/faces/train" "$data_directory/faces/extra" "$data_directory/clips" --preset learned -o "$checkpoint" "$@" \
    --credit "Faces: the 300-W training set (LFPW, HELEN, AFW), labelled by iBUG (Sagonas et al.); AFLW2000 images with MERL-RAV labels (Kumar et al.); WFLW (Wu et al.). Motion statistics: public sample clips, model-labelled by MediaPipe Face Mesh." \
    --licence "Non-commercial research only."
