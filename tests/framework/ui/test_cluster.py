"""Nodes and their GPUs, few and many."""

from attrs import evolve
from playwright.sync_api import expect

from framework.model.node import Capacity, Node
from framework.scheduling.events import NodesListed
from tests.support.dashboard.browser import confirm, press, row, shows
from tests.support.dashboard.screenshot import made_up_cluster
from tests.support.dashboard.staging import crowd, leave_unbound, node


def test_each_gpu_is_a_cell_in_its_state(start_api, visit):
    api = made_up_cluster(start_api)
    page = visit(api.url).open()
    cards = page.locator(".node")
    expect(cards).to_have_count(12)
    for each in api.get("/v2/nodes")["nodes"]:
        cells = cards.filter(has_text=each["hostname"]).locator(".cell")
        expect(cells).to_have_class([f"cell {gpu['state']}" for gpu in each["gpus"]])
    legend = ["Used 30", "Idle 2", "Free 9", "Stranded 3", "Generic 2 (1 held)"]
    expect(page.locator(".legend a")).to_have_text(legend)
    expect(page.locator(".pool h2")).to_contain_text(["training", "video", "services"])
    expect(cards.filter(has_text="train-2")).to_contain_text("320 / 768 GiB")

    page.get_by_label("Pool").select_option("video")
    expect(cards).to_have_count(4)
    press(page, "Generic 2 (1 held)")
    expect(cards).to_have_count(1)
    cards.click()
    expect(row(page, "Generic").first).to_contain_text("generic: counted, not bound")
    expect(page.locator("h1")).to_have_text("video-4")
    row(page, "Running").locator(".row-link").click()
    shows(page, "Details", "no NVIDIA driver is loaded")


def test_the_bar_tells_held_generic_gpus_from_the_others(start_api, visit):
    api = start_api(nodes=[node("box", gpus=4)])
    api.deployed("/train", gpus=1)
    leave_unbound(api, "/train")
    tab = visit(api.url)
    for place, title in (("cluster", "Cluster"), ("cluster/box-id", "box")):
        page = tab.open(place)
        expect(page.locator("h1")).to_have_text(title)
        parts = page.get_by_role("img", name="1 of 4 GPUs are allocated").locator("span")
        expect(parts).to_have_class(["generic held", "generic"])
        assert parts.evaluate_all("all => all.map(each => each.style.width)") == ["25%", "75%"]
        expect(parts.last).to_have_css("background-color", "rgba(0, 0, 0, 0)")
        expect(page.locator(".cell.generic[data-held]").first).to_be_visible()
    expect(tab.open("cluster").locator(".legend a")).to_have_text(["Generic 4 (1 held)"])


def test_nodes_of_one_host_are_told_apart(start_api, visit):
    nodes = [node("box"), node("other", gpus=1, gpu_model="NVIDIA_A100-SXM4-80GB_with_more")]
    nodes.append(evolve(nodes[0], node=Node("box-gpu", "box", {})))
    page = visit(start_api(nodes=nodes).url).open()
    expect(page.locator(".node strong")).to_have_text(["other", "box (gpu)", "box (id)"])
    is_cut = "all => all.some(each => each.scrollWidth > each.clientWidth)"
    assert not page.locator(".node header, .node header > *").evaluate_all(is_cut)
    page.locator(".node", has_text="box (gpu)").click()
    expect(page.locator("h1")).to_have_text("box (gpu)")
    press(page, "Drain")
    expect(page.get_by_role("dialog")).to_contain_text("Drain box (gpu)?")
    confirm(page, "Drain")
    shows(page, "None of our tasks is left")


def test_a_node_that_is_gone_is_named_and_has_nothing_free(start_api, visit):
    kept, lost = node("kept"), node("lost", gpus=1)
    api = start_api(nodes=[kept, lost])
    shows(page := visit(api.url).open(), "Free 1", "16 free")
    api.cluster.post(NodesListed((Capacity(kept.node, kept.slice.resources),)))
    shows(page, "1 node is down", "Free 0", "Offline 1", "8 free · 8 offline")
    press(page.locator(".notice"), "lost")
    shows(page, "This node is down", "0 free")
    expect(page.locator("main")).not_to_contain_text("Ready")


def test_a_node_is_drained_and_undrained(api, open_page):
    api.deployed("/train", gpus=1)
    page = open_page("cluster/gpu-1-id")
    for deadline in ("soon", "2h"):
        press(page, "Drain")
        page.get_by_label("Deadline").fill(deadline)
        confirm(page, "Drain")
        if deadline == "soon":
            expect(page.get_by_role("dialog")).to_contain_text("such as 2h")
            confirm(page, "Close")
    shows(page, "Draining: 1 task left. The deadline is in", "scale /train to 0")
    api.delete("/v2/apps/train")
    shows(page, "None of our tasks is left")
    shows(open_page("cluster"), "1 node is draining")
    press(page, "gpu-1")
    press(page, "Undrain")
    expect(page.locator(".title .badge")).to_have_text("Ready")
    assert not api.get("/v2/nodes/gpu-1/drain")["draining"]


def test_a_thousand_nodes_and_two_thousand_apps_make_a_small_document(start_api, visit):
    tab = visit(crowd(start_api).url)
    for place, total in (("waiting", "200"), ("cluster", "1,000"), ("apps", "2,000")):
        page = tab.open(place)
        expect(page.locator(".pager span")).to_contain_text(f"of {total}")
        assert page.locator("*").count() < 2000
    press(page, "Next")
    expect(page.locator(".pager span")).to_have_text("51–100 of 2,000")  # noqa: RUF001
    press(page, "GPUs")
    expect(page.locator("tbody tr").first.locator("td").nth(3)).to_have_text("9")
    page.get_by_label("Search apps").fill("APP-1999 team")
    expect(page.locator("tbody .row-link")).to_have_text(["/team-39/app-1999"])
