"""The page of `onmt_lmm serve`, in headless Chromium."""

import os
import shutil
from unittest import mock

import pytest

from onmt_lmm import api
from tests.serving import served

webdriver = pytest.importorskip("selenium.webdriver", reason="selenium needs Python 3.10 here")
WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait
ActionChains, Keys = webdriver.ActionChains, webdriver.Keys
BROWSER, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)
pytestmark = pytest.mark.skipif(
    not (BROWSER and DRIVER), reason="chromium and chromedriver are not on the PATH"
)


class Page:
    def __init__(self, browser):
        self.browser = browser

    def all(self, selector, value="textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => e.{value})"
        return self.browser.execute_script(script, selector)

    def wait(self, selector, value="textContent", test=bool):
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: test(self.all(selector, value)))
        return self.all(selector, value)

    def reads(self, *words):
        self.wait(".word", test=lambda found: found == [*words])

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def type(self, name, *keys):
        self.browser.find_element("id", name).send_keys(*keys)


@pytest.fixture(scope="module")
def opened(trained, tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
    for flag in [*FLAGS.split(), profile, *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with served("-model", trained(), "-languages", "en:tr") as url:  # noqa: SIM117
        with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as browser:
            yield browser, url


@pytest.fixture
def page(opened):
    browser, url = opened
    browser.get(url)
    page = Page(browser)
    assert page.wait("option") == ["English → Turkish"]
    yield page
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert loaded and all(each["name"].startswith(url) for each in loaded)
    # What the page's policy blocks is logged, as is a fault in the script.
    assert [each for each in browser.get_log("browser") if each["source"] != "network"] == []


def test_a_form_is_chosen_from_the_keyboard_and_the_rest_is_translated_again(page):
    page.type("source", "we wait in the house.")
    page.reads("evde", "bekledik")
    assert not page.all(".word.doubtful") and float(page.all(".rating")[0]) > 0.7
    page.press(Keys.TAB, Keys.ENTER)
    first, second, *_ = page.wait("#forms button")
    assert first == "evde" != second and page.all("#parts")[0].startswith("ev")
    assert len(page.all("#features i")) == 10 and page.all("#forms td")[2].endswith("%")
    page.press(Keys.ESCAPE)
    assert page.all("#word", "hidden") == [True] and page.all(":focus") == ["evde"]
    page.press(Keys.SPACE)
    page.wait("#forms :focus")
    page.press(Keys.ARROW_DOWN, Keys.ENTER)
    words = page.wait(".word", test=lambda found: found[0] == second)
    assert len(words) > 1 and page.all(":focus") == [second] == page.all(".word.doubtful")[:1]


def test_a_term_is_added_and_removed(page):
    page.type("source", "we wait in the house.")
    page.type("term", "house", Keys.TAB, "gölde", Keys.ENTER)
    page.wait(".word", test=lambda found: "göl" in "".join(found))
    page.browser.find_element("css selector", "#terms button").click()
    page.reads("evde", "bekledik")
    page.type("term", "house", Keys.TAB, "дом", Keys.ENTER)
    assert "a character that the model lacks" in page.wait("#error:not(:empty)")[0]


def test_text_stays_text_and_has_its_own_direction_on_a_phone(page):
    def echo(model, sentences):
        words = [[api.RatedWord(f" {word}", 0.9) for word in each.split()] for each in sentences]
        return [api.Rated(each, each, 0.9, own) for each, own in zip(sentences, words)]

    phone = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    markup = "<img/src=x/onerror=alert(1)>"
    with mock.patch.object(api.Model, "rate", echo):
        page.type("term", markup, Keys.TAB, markup, Keys.ENTER)
        page.type("source", f"Tom في البيت\n{markup} {'w' * 60}")
        page.reads("Tom", "في", "البيت", markup, "w" * 60)
    assert not page.all("img") and page.all("#terms bdi") == [markup] * 2
    assert page.all("#translation p", "dir") == ["rtl", "ltr"]
    lefts = page.all(".word", "getBoundingClientRect().left")
    assert lefts[0] > lefts[1] > lefts[2]
    assert page.all("html", "scrollWidth")[0] <= 320
