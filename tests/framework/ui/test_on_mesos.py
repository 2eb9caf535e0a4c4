"""The dashboard of a `framework run` process, on a real master and agent."""

import json

from playwright.sync_api import expect

from tests.support.api.served import app, job
from tests.support.dashboard.browser import confirm, press, row, shows, tab


def test_the_main_screens_follow_an_app_a_job_and_an_agent(mesos, serve, visit, tmp_path):
    no_cards = {"CUDA_VISIBLE_DEVICES": ""}
    agent = mesos.add_agent(
        "a", "cpus:2;mem:1024;gpus:1", attributes="pool:lab", environment=no_cards
    )
    visiting = visit(serve("--master", mesos.address).url)
    page = visiting.open("editor")
    (words := tmp_path / "words").write_text("first\n")
    page.get_by_label("Definition").fill(json.dumps(app("/train", f"tail -f {words}", gpus=1)))
    press(page, "Create")
    expect(row(page, "Running")).to_contain_text("counted, not bound")

    tab(page, "Logs")
    expect(page.locator(".log")).to_contain_text("first")
    with words.open("a") as file:
        file.write("second\n")
    expect(page.locator(".log")).to_contain_text("first second")

    press(page, "Scale")
    page.get_by_label("Instances").fill("2")
    confirm(page, "Scale")
    shows(page, "needs 1 GPU on one node")

    visiting.open("cluster")
    shows(page, "lab", "1 of 1 allocated", "Generic 1")
    expect(page.locator(".node .cell")).to_have_attribute("title", "Generic: /train")

    page.locator(".node").click()
    press(page, "Drain")
    confirm(page, "Drain")
    shows(page, "Draining: 1 task left")
    press(page, "Undrain")
    expect(page.locator(".title .badge")).to_have_text("Ready")
    expect(row(visiting.open("teams"), "default").locator(".numeric").first).to_have_text("1")
    expect(row(visiting.open("deployments"), "/train")).to_contain_text("GPU")

    visiting.open("editor?example=job")
    page.get_by_label("Definition").fill(json.dumps(job("once", r"printf '1%%\r2%%\n'")))
    press(page, "Create")
    press(page, "Run now")
    press(row(page, "Succeeded"), "Logs")
    expect(page.locator(".log")).to_contain_text("2%")
    expect(page.locator(".log")).not_to_contain_text("1%")

    visiting.open("apps/train")
    press(page, "Remove")
    confirm(page, "Remove")
    shows(page, "No apps yet")
    shows(visiting.open("cluster"), "0 of 1 allocated")
    agent.kill()
    shows(page, "1 node is down", "Offline 1")
