"""A plugin that finds people, cars and the other things of COCO, with DETR.

pip install torch transformers
cd examples
framework frames RECORDINGS --output out --fps 2 --plugin plugin_detector:Detector
"""

import pyarrow as pa
import torch
from torch_frames import DEVICE, normalised
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig
from transformers.utils import logging

NUMBERS = ("score", "x", "y", "width", "height")
BOXES = pa.list_(pa.struct([("label", pa.string()), *((name, pa.float32()) for name in NUMBERS)]))


class Detector:
    """`size` is the shorter side that the model sees. DETR was trained at 480 to 800."""

    def __init__(self, model="facebook/detr-resnet-50", threshold=0.9, labels=None, size=480):
        self.model = load(model).to(DEVICE).eval()
        self.threshold, self.size = float(threshold), int(size)
        self.names = self.model.config.id2label
        known = set(self.names.values())
        self.labels = {labels} if isinstance(labels, str) else set(labels or known)
        if unknown := self.labels - known:
            raise ValueError(f"{model} does not know {', '.join(sorted(unknown))}")

    @torch.inference_mode()
    def __call__(self, frames):
        found = self.model(pixel_values=normalised(frames, self.shape_for))
        scores, classes = found.logits.softmax(-1)[..., :-1].max(-1)  # the last means "nothing"
        centres, sides = found.pred_boxes.split(2, dim=-1)
        starts, ends = (centres - sides / 2).clamp(0, 1), (centres + sides / 2).clamp(0, 1)
        numbers = torch.cat([scores[..., None], starts, ends - starts], dim=-1)
        boxes = list(map(self.boxes, classes.tolist(), numbers.tolist()))
        labels = [[box["label"] for box in each] for each in boxes]
        return {
            "boxes": pa.array(boxes, BOXES),
            "labels": pa.array([sorted(set(each)) for each in labels], pa.list_(pa.string())),
            "people": pa.array([each.count("person") for each in labels], pa.int32()),
        }

    def shape_for(self, height, width):
        scale = self.size / min(height, width)
        return round(height * scale), round(width * scale)

    def boxes(self, classes, numbers):
        """One frame's, the surest first."""
        return [
            {"label": self.names[kind], **dict(zip(NUMBERS, values, strict=True))}
            for values, kind in sorted(zip(numbers, classes, strict=True), reverse=True)
            if values[0] >= self.threshold and self.names[kind] in self.labels
        ]


def load(name):
    """DETR's weights are named for timm's ResNet-50. transformers' own needs no other package."""
    config = DetrConfig.from_pretrained(name)
    if getattr(config.backbone_config, "backbone", None) != "resnet50" or config.dilation:
        return DetrForObjectDetection.from_pretrained(name)
    config.backbone_config = ResNetConfig(out_indices=[1, 2, 3, 4])
    names = {}
    for ours, theirs, part in (("convolution", "conv", 0), ("normalization", "bn", 1)):
        names[f"conv_encoder.model.{theirs}1."] = f"model.embedder.embedder.{ours}."
        for stage, blocks in enumerate(config.backbone_config.depths):
            for block in range(blocks):
                old = f"conv_encoder.model.layer{stage + 1}.{block}"
                new = f"model.encoder.stages.{stage}.layers.{block}"
                names[f"{old}.downsample.{part}."] = f"{new}.shortcut.{ours}."
                names |= {f"{old}.{theirs}{n + 1}.": f"{new}.layer.{n}.{ours}." for n in range(3)}
    logging.set_verbosity_error()  # or it lists the counters of training, which it has no use for
    model, report = DetrForObjectDetection.from_pretrained(
        name, config=config, key_mapping=names, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"{name} has no weights for {min(report['missing_keys'])}")
    return model
