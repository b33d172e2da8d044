import random
from itertools import product

import pytest

from edge.config.load import load_config
from edge.core.errors import UserError
from edge.core.glob_overlap import shadowed_by
from edge.core.machine_index import matcher
from edge.service.serve import check_config
from tests.rig.gateway import Gateway

GROUPS = "[[groups]]\nmachines = 'pump-*'\n[[groups]]\nmachines = 'pump-big-?'\n"
NAMED = "groups[2] (machines = 'pump-big-?')", "groups[1] (machines = 'pump-*')"


def test_a_pattern_is_shadowed_exactly_when_no_id_reaches_it():
    rng = random.Random(0)
    ids = ["".join(id_) for length in range(1, 7) for id_ in product("abc", repeat=length)]
    for _ in range(300):
        patterns = ["".join(rng.choices("ab*?", k=rng.randint(1, 3))) for _ in range(3)]
        fits = list(map(matcher, patterns))
        takers = {next(n for n in range(3) if fits[n](id_)) for id_ in filter(fits[2], ids)}
        assert shadowed_by(patterns[2], patterns[:2]) == ([] if 2 in takers else sorted(takers))


def test_check_refuses_an_unreachable_group_and_names_both(tmp_path):
    (path := tmp_path / "forewarn.toml").write_text(GROUPS)
    with pytest.raises(UserError) as refusal:
        check_config(load_config(path))
    assert all(name in str(refusal.value) for name in NAMED)
    path.write_text("[[groups]]\nmachines = 'pump-big-?'\n[[groups]]\nmachines = 'pump-*'\n")
    assert "is valid" in check_config(load_config(path))


def test_the_gateway_starts_with_one_and_warns(plant, broker, tmp_path):
    with Gateway(tmp_path, plant.model, broker.url, config=GROUPS) as gateway:
        assert all(name in gateway.log for name in NAMED)


def test_a_password_in_place_of_its_file_is_not_repeated(tmp_path):
    text = "[broker]\nusername = 'me'\npassword_file = 'hunter2'"
    (path := tmp_path / "forewarn.toml").write_text(text)
    with pytest.raises(UserError, match="must name a file") as refusal:
        check_config(load_config(path))
    assert "hunter2" not in str(refusal.value)
