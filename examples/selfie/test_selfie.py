import pytest


@pytest.fixture
def selfie(payonce):
    import selfie  # here, since it makes a client as it is imported

    selfie.notices.clear()
    return selfie


@pytest.fixture
def web(selfie):
    from fastapi.testclient import TestClient

    return TestClient(selfie.app)


def send(web, user, photo=b"one"):
    return web.post("/selfies", headers={"user": user}, files={"photo": ("me.jpg", b"\xff\xd8\xff" + photo)})


def test_a_double_click_is_one_charge_and_only_its_user_sees_the_result(payonce, web):
    assert send(web, "alice").json()["id"] == send(web, "alice").json()["id"]
    payonce.finish()

    (mine,) = web.get("/selfies", headers={"user": "alice"}).json()
    assert (mine["status"], len(mine["urls"]), len(payonce.charges)) == ("succeeded", 1, 1)
    assert web.get("/selfies", headers={"user": "bob"}).json() == []


def test_each_user_has_two_a_day(payonce, web):
    assert [send(web, "alice", it).status_code for it in (b"one", b"two", b"three")] == [202, 202, 429]
    assert send(web, "bob").status_code == 202
    assert len(payonce.charges) == 3


def test_the_user_is_told_once_and_only_by_payonce(payonce, selfie, web):
    send(web, "alice")
    payonce.fail()
    (callback,) = payonce.callbacks

    forged = web.post(
        callback.path, content=callback.body.replace(b"alice", b"bob"), headers=callback.headers
    )
    for _ in range(2):
        web.post(callback.path, content=callback.body, headers=callback.headers)

    assert (forged.status_code, list(selfie.notices.values())) == (401, [("alice", "job.failed")])


def test_a_file_that_is_no_photo_or_is_empty_costs_nothing(payonce, web):
    replies = [
        web.post("/selfies", headers={"user": "alice"}, files={"photo": ("x.txt", it)}) for it in (b"hi", b"")
    ]
    assert ([it.status_code for it in replies], payonce.charges) == ([415, 400], [])
