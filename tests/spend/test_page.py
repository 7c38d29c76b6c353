"""The usage page in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.spend.books import Books
from tests.spend.browser import address, chromium, serving, sign_in
from tests.spend.sample import turn

pytestmark = pytest.mark.slow
expect.set_options(timeout=20_000)
MARKUP = "<img src=x><b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    books = Books(f"sqlite:{tmp_path_factory.mktemp('page')}/store.db")
    key = books.add_key("ci", daily_usd=1, monthly_usd=1000)
    books.add_key(MARKUP, models=[MARKUP])
    books.record(
        turn("ci", cost=1.0, failover=True),
        turn(model=f"x/{MARKUP}{'long' * 40}", cost=3.0, estimated=True),
        turn(model="x/unpriced", cost=None, outcome="failed", error="upstream"),
        turn("gone", cost=8.0, days_ago=1),
        *(turn(model=f"x/{number}", cost=2.0, days_ago=10) for number in range(8)),
    )
    with serving(env=books.env) as gateway:
        gateway.key = key
        yield gateway


@pytest.fixture
def page(browser, gateway):
    """Every test also shows that the page broke no policy, and put no token in a URL."""
    page, problems, urls = browser.new_page(), [], []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda said: said.type == "error" and problems.append(said.text))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    urls.append(page.url)
    page.close()
    assert not [problem for problem in problems if not re.search("401|503|ERR_FAILED", problem)]
    allowed = r"http://127\.0\.0\.1:\d+(/v1)?/dashboard(/|/\w+\.\w+|/data\?days=\d+)?"
    assert [url for url in urls if not re.fullmatch(allowed, url)] == []


def test_signing_in_and_out(page, gateway):
    page.goto(address(gateway, "/v1/dashboard/"))
    for wrong in ("wrong", "wröng…"):
        page.get_by_label("Token or key").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("wrong, or has been revoked")
    sign_in(page, f" {gateway.token} ")
    page.reload()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token or key")).to_be_focused()
    assert "claude" not in page.content()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_the_figures_and_names_as_text(page, gateway):
    page.goto(address(gateway))
    sign_in(page, gateway.token)
    expect(page.locator(".value")).to_have_text(["~$28.00+", "75%", "625 ms", "1"])
    for text in ("12 turns, 1 unpriced", "Saved $56.00", "1 failover"):
        expect(page.locator("#figures")).to_contain_text(text)
    expect(page.locator("#models tr", has_text="x/unpriced")).to_contain_text("Unknown")
    expect(page.locator("#keys tr", has_text="gone")).to_contain_text("Revoked")
    expect(page.get_by_role("meter", name="Daily cap of ci")).to_have_attribute(
        "aria-valuenow", "100"
    )
    expect(page.locator(".legend li").last).to_have_text("Other models")
    heights = [bar.bounding_box()["height"] for bar in page.locator(".stack").all()]
    assert (heights[-2] / heights[-1], heights[-11] / heights[-1]) == pytest.approx((2, 4), 0.02)
    page.get_by_role("button", name="Show the last 12").click()
    expect(page.locator("#recent tbody tr")).to_have_count(12)
    for part in ("#chart", "#models", "#keys", "#recent"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_the_keyboard_reaches_the_period_and_each_day(page, gateway):
    page.goto(address(gateway))
    sign_in(page, gateway.token)
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".column")).to_have_count(7)
    for key in ("Tab", "Tab", "ArrowLeft"):
        page.keyboard.press(key)
    spoken = re.compile(r": \$8\.00, anthropic/claude-sonnet-5-6 \$8\.00$")
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuetext", spoken)
    expect(page.locator(".tip")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("table", name="Spend by day").get_by_role("row")).to_have_count(3)


def test_a_key_sees_only_itself(page, gateway):
    page.goto(address(gateway))
    sign_in(page, gateway.key)
    expect(page.locator(".value").first).to_have_text("$1.00")
    expect(page.locator("#keys tbody tr")).to_have_count(1)
    expect(page.locator("#keys")).to_contain_text("Capped")


def test_it_fits_a_phone_in_light_and_dark(page, gateway):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(address(gateway))
    sign_in(page, gateway.token)
    page.get_by_role("slider").focus()
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    for scheme, colour in (("light", "rgb(246, 247, 249)"), ("dark", "rgb(14, 16, 21)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_no_data_yet_and_a_lost_connection(page):
    with serving() as gateway:
        page.goto(address(gateway))
        sign_in(page, gateway.token)
        expect(page.locator("#chart")).to_contain_text("No turns in this period")
        assert not re.search("NaN|undefined|null", page.inner_text("main"))
        page.route("**/data*", lambda route: route.abort())
        page.get_by_role("button", name="Refresh").click()
        expect(page.get_by_role("alert")).to_contain_text("could not be reached")
