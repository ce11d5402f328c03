#!/bin/sh
# Retrain the shipped `hog` model. DATA contains faces/train (300-W) and clips (labelled videos).
set -eu
data_directory=${1:?usage: retrain_hog.sh DATA [CHECKPOINT [OPTION...]]}
[ $# -ge 2 ] || set -- "$1" "$(dirname "$0")/../checkpoints/hog" --overwrite
checkpoint=$2
shift 2
ccr train "$data_directory/faces/train" "$data_directory/clips" -o "$checkpoint" "$@" \
    --credit "Faces: the 300-W training set (LFPW, HELEN, AFW), labelled by iBUG (Sagonas et al.). Motion statistics: public sample clips, model-labelled by MediaPipe Face Mesh." \
    --licence "Non-commercial research only."
