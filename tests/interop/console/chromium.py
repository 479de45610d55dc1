"""A headless Chromium, with the questions that the tests ask of a page."""

import os
import shutil
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

QUIET = "headless disable-gpu disable-quic no-first-run disable-background-networking"
QUIET += " disable-component-update disable-sync"
MARKUP = "<img src=x onerror=document.title='run'>"
PATIENCE_SECONDS = 120
DESKTOP = (1280, 800)
PHONE = (375, 700)
# A4 less the usual margins.
PAPER = (718, 1047)


class Browser(webdriver.Chrome):
    def __init__(self, profile: Path) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or "chromium"
        for flag in [*QUIET.split(), f"user-data-dir={profile}"]:
            options.add_argument(f"--{flag}")
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self.resize(*DESKTOP)

    def one(self, selector: str) -> WebElement:
        return self.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector: str, expression: str) -> list[Any]:
        """The value of `expression` for each element `e`."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return list(self.execute_script(script, selector))

    def texts(self, selector: str) -> list[str]:
        return self.each(selector, "e.textContent.trim()")

    def boxes(self, selector: str) -> list[dict[str, float]]:
        """Where the elements that are drawn lie."""
        return [box for box in self.each(selector, "e.getBoundingClientRect().toJSON()") if box["width"] > 0]

    def press(self, selector: str) -> None:
        """Clicks what leads to another page, and waits until that has loaded."""
        loaded = "return document.readyState == 'complete' && performance.timeOrigin"
        before = self.execute_script("return performance.timeOrigin")
        self.one(selector).click()
        # A question that falls between two pages gets an error from the driver.
        wait = WebDriverWait(
            self, PATIENCE_SECONDS, poll_frequency=0.1, ignored_exceptions=[WebDriverException]
        )
        wait.until(lambda _: self.execute_script(loaded) not in (False, before))

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"media": "print" if size["width"] == PAPER[0] else ""}
        )

    def hidden_width(self) -> int:
        """How much of the page, or of any table on it, lies off the side."""
        return int(max(self.each("html, .scroll:has(table)", "e.scrollWidth - e.clientWidth")))

    def errors(self) -> list[str]:
        """Script errors, refusals by the security policy and failed loads since the last call."""
        entries = self.get_log("browser")  # type: ignore[no-untyped-call]
        return [entry["message"] for entry in entries if entry["level"] == "SEVERE"]
