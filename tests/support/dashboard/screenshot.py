"""`python -m tests.support.dashboard.screenshot` draws the README's made-up cluster."""

import io

from PIL import Image

from tests.support.api.served import Served
from tests.support.dashboard.browser import Visit, chromium
from tests.support.dashboard.staging import bind, leave_unbound, node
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


def main():
    api = made_up_cluster()
    with chromium() as browser:
        size = {"width": 1400, "height": 830}
        visit = Visit(browser, api.url, viewport=size, device_scale_factor=1.5)
        page = visit.open("cluster")
        page.locator(".node").first.wait_for()
        picture = Image.open(io.BytesIO(page.screenshot()))
        visit.close()
    api.close()
    picture.convert("RGB").save(ROOT / "docs" / "images" / "dashboard.png", optimize=True)


if __name__ == "__main__":
    main()
