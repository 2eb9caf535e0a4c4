"""`python -m tests.support.dashboard.screenshot` takes the manual's pictures, of made-up things."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from tests.support.api.served import Served
from tests.support.dashboard.browser import Visit, chromium, press
from tests.support.dashboard.drawn_camera import make_day
from tests.support.dashboard.staging import bind, leave_unbound, node, video_app
from tests.support.needs import ROOT

NODES = [
    *(
        node(f"train-{n}", 96, 768, 8, pool="training", gpu_model="NVIDIA_H100")
        for n in range(1, 5)
    ),
    *(node(f"video-{n}", 32, 128, 4, pool="video", gpu_model="NVIDIA_L4") for n in range(1, 4)),
    node("video-4", 16, 64, 2, pool="video"),
    *(node(f"web-{n}", 32, 128, pool="services") for n in range(1, 5)),
]
# Each app's node or pool, instances, cpus, GiB and GPUs.
APPS = {
    "/research/pretrain": ("train-1", 1, 88, 640, 8),
    "/research/finetune": ("train-2", 2, 24, 160, 3),
    "/research/notebook": ("train-3", 2, 6, 48, 1),
    "/research/evaluate": ("train-3", 3, 10, 64, 1),
    "/research/tokenize": ("train-4", 1, 94, 420, 5),
    "/cameras/detect": ("video-1", 4, 6, 20, 1),
    "/cameras/embed": ("video-2", 3, 6, 24, 1),
    "/cameras/track": ("video-3", 1, 8, 16, 1),
    "/cameras/trial": ("video-4", 1, 4, 8, 1),
    "/shop/api": ("services", 9, 6, 16, 0),
    "/shop/search": ("services", 3, 10, 48, 0),
    "/research/sweep": ("training", 2, 32, 256, 4),
}


def made_up_cluster(start=Served):
    api = start(nodes=NODES)
    for id, (place, instances, cpus, gib, gpus) in APPS.items():
        constraints = [["hostname" if "-" in place else "pool", "IS", place]]
        resources = {"cpus": cpus, "mem": gib * 1024, "gpus": gpus}
        api.add(id, instances=instances, constraints=constraints, **resources)
        if id.endswith("trial"):
            leave_unbound(api, id)
        elif gpus:
            bind(api, id, idle=id.endswith("notebook"))
    return api


def save(content, name):
    picture = Image.open(io.BytesIO(content)).convert("RGB")
    picture.save(ROOT / "docs" / "images" / name, optimize=True)


def main():
    api, size = made_up_cluster(), {"width": 1400, "height": 830}
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        visit = Visit(browser, api.url, viewport=size, device_scale_factor=1.5)
        page = visit.open("cluster")
        page.locator(".node").first.wait_for()
        save(page.screenshot(), "dashboard.png")

        api.post("/v2/apps", video_app("/cameras/frames", make_day(Path(folder)), instances=0))
        visit.open("video/timeline?of=/cameras/frames&camera=gate")
        page.get_by_label("Filter", exact=True).fill("len(labels) > 1")
        press(page, "List events")
        page.locator(".events .list button").last.hover()
        page.locator(".screen[aria-busy=false] .box").nth(1).wait_for()
        save(page.locator(".timeline").screenshot(), "timeline.png")
        visit.close()
    api.close()


if __name__ == "__main__":
    main()
