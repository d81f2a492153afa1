"""Every row by group: its module, its function and that function's further arguments."""

from benchmarks.commands import SMALL

GROUPS: dict[str, dict[str, tuple[object, ...]]] = {
    "speed": {
        "unets_gpu": ("training", "unets_gpu"),
        "unets_bfloat16": ("training", "unets_cpu", "bfloat16"),
        "unets_float32": ("training", "unets_cpu", "float32"),
        "epoch_overhead": ("training", "epoch_overhead"),
        "amygnet_step": ("training", "amygnet_step"),
        "amygnet_brain": ("inference", "amygnet_brain"),
        "score_nuclei": ("scoring", "score_nuclei"),
        "score_files": ("scoring", "score_files"),
        "score_organ": ("scoring", "score_organ"),
        "score_noisy_nuclei": ("scoring", "score_nuclei", 3e-4),
        "score_noisy_organ": ("scoring", "score_organ", 2e-3),
        "erf_crop": ("fields", "erf_crop"),
        "trf_exact": ("fields", "trf_exact"),
        "startup": ("commands", "startup"),
    },
    "commands": {
        **{name: ("commands", "small_command", name) for name in SMALL},
        **{
            f"{name}_many": ("large", "many_images", name)
            for name in ("manifest", "check", "recommend", "train", "predict", "score")
        },
        "check_volume": ("large", "check_volume"),
        "predict_volume": ("large", "predict_volume"),
        "score_volume": ("large", "score_volume", "organ"),
        "score_100_labels": ("large", "score_volume", "labels"),
        "score_speckle": ("large", "score_volume", "speckle"),
        "score_100_speckle": ("large", "score_volume", "labels_speckle"),
        "report_study": ("large", "report_study"),
    },
    "accuracy": {
        "hc18_minute": ("accuracy", "public_set", "hc18_paper", 1, 0.975),
        "hc18_best": ("accuracy", "public_set", "hc18_paper", 6, 0.980),
        "hippocampus_minutes": ("accuracy", "public_set", "hippocampus", 5, 0.885),
        "hippocampus_best": ("accuracy", "public_set", "hippocampus", 11, 0.895),
        "auto_contours": ("accuracy", "synthetic_set", "shapes_b_contour", 1, 100),
        "auto_vessels": ("accuracy", "synthetic_set", "vessels", 1, 100),
        "auto_nuclei": ("accuracy", "synthetic_set", "nuclei", 1, 40),
    },
    "peers": {"nnunet": ("nnunet", "nnunet"), "beside_nnunet": ("nnunet", "beside_nnunet")},
}
ROWS = {name: row for rows in GROUPS.values() for name, row in rows.items()}
