import pytest

from blockmiss import InputError
from blockmiss.formats.files import write_atomically
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.pipeline.config import DEFAULTS_PATH, SCHEMA_PATH, load_config, resolve_config
from blockmiss.pipeline.grid import list_candidates
from blockmiss.pipeline.yaml_files import read_yaml, write_yaml
from blockmiss.synthesis.estimation import EstimationOptions


def assert_keys_match(defaults, schema):
    assert set(defaults) == set(schema["properties"])
    for key, value in defaults.items():
        if "properties" in schema["properties"][key]:
            assert_keys_match(value, schema["properties"][key])


def test_defaults_match_the_schema_and_the_library():
    assert_keys_match(read_yaml(DEFAULTS_PATH), read_yaml(SCHEMA_PATH))
    assert read_yaml(DEFAULTS_PATH)["estimation"] == vars(EstimationOptions())


@pytest.mark.parametrize(
    "path", sorted((PROJECT_ROOT / "config").glob("*.yaml")), ids=lambda path: path.name
)
def test_shipped_configs_are_valid_and_resolution_is_idempotent(path):
    config = resolve_config(read_yaml(path))
    assert resolve_config(config) == config


def test_paper_config_has_thirteen_settings():
    config = load_config([PROJECT_ROOT / "config/paper.yaml"])
    settings = [candidate.setting for candidate in list_candidates(config)]
    assert len(settings) == 13
    assert "k=50,selection=mixed" in settings


def test_strings_are_coerced_to_the_schema_type():
    config = resolve_config(
        {
            "iterative": {"k": ["5"]},
            "estimation": {"fdr": "1e-3"},
            "refine": "false",
            "cohort": {"path": "a b.csv.gz", "id": "5"},
        }
    )
    assert (config["iterative"]["k"], config["estimation"]["fdr"], config["refine"]) == (
        [5],
        0.001,
        False,
    )
    assert (config["name"], config["cohort"]["id"]) == ("a_b", "5")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"replicate": 2}, "Did you mean `replicates`"),
        ({"iterative": {"k": [0]}}, "iterative.k.0"),
        ({"cohort": {"path": "a.csv", "id": 310}}, "quotes"),
        ({"methods": ["magic"]}, "no 'magic'"),
        ({"name": "../up"}, "name"),
        ({"cohort": {"id": "eid"}}, "cohort.path"),
        ({"cohort": {"path": "a.csv"}, "model": "ukb"}, "not both"),
        ({"imputers": {"custom": {}}}, "either"),
        ({"regression": {"family": "normal"}}, "no 'normal'. Choose from gaussian"),
        ({"regression": {"auxiliaries": "age"}}, r"Write a list: \[age\]"),
    ],
)
def test_invalid_setting_is_named_in_the_error(overrides, message):
    with pytest.raises(InputError, match=message):
        resolve_config(overrides)


def test_failed_write_preserves_the_existing_file(tmp_path):
    (path := tmp_path / "result.csv").write_text("old")
    with pytest.raises(OSError, match="full"), write_atomically(path) as temporary_path:
        temporary_path.write_text("half of the ne")
        raise OSError("disk full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result.csv", "old")]


CONFIG_TEXT = "cohort:\n  path: größe.csv\nregression:\n  formula: y ~ größe\n"


def load_config_text(directory, text, encoding="utf-8"):
    (directory / "config.yaml").write_bytes(text.encode(encoding))
    return load_config([directory / "config.yaml"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_encoding_and_line_endings_do_not_change_the_config(encoding, tmp_path):
    config = load_config_text(tmp_path, CONFIG_TEXT.replace("\n", "\r\n"), encoding)
    assert config["regression"]["formula"] == "y ~ größe"
    assert config == load_config_text(tmp_path, CONFIG_TEXT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG_TEXT.replace("  ", "\t"), "line 2, has a tab"),
        (CONFIG_TEXT.replace("  ", "\N{NO-BREAK SPACE}" * 2), "line 2, has a no-break space"),
        (CONFIG_TEXT.replace("y ~ größe", "“y ~ größe”"), "line 4, has the typographic quote"),
        (CONFIG_TEXT.replace("t:", "t:\N{NO-BREAK SPACE}"), "line 1, has a no-break space"),
        (CONFIG_TEXT + "cohort:\n  id: eid\n", "`cohort` twice, on lines 1 and 5"),
        (CONFIG_TEXT + "  formula: y ~ x\n", "`formula` twice, on lines 4 and 5"),
        (CONFIG_TEXT + "  learners: {x: pmm\n", "flow mapping on line 5"),
    ],
)
def test_malformed_yaml_is_reported_with_its_line(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_config_text(tmp_path, text)


def test_ambiguous_scalars_take_the_schema_type_and_survive_saving(tmp_path):
    config = load_config_text(
        tmp_path,
        """
        cohort:
          path: a.csv
          id: no
          exclude: [31_0, 010, 2020-01-31, on]
          rows: [{column: x, values: [no, 1_0, 2, 0.5]}]
        regression: {learners: {2019: pmm, no: glm}}
        refine: no
        subjects: 1_000
        estimation: {fdr: 1e-3}
        impute: {options: {tolerance: 1e-3, center: no}}
        """,
    )
    assert config["cohort"]["id"] == "no"
    assert config["cohort"]["exclude"] == ["31_0", "010", "2020-01-31", "on"]
    assert config["cohort"]["rows"][0]["values"] == ["no", "1_0", 2, 0.5]
    assert config["regression"]["learners"] == {"2019": "pmm", "no": "glm"}
    assert (config["refine"], config["subjects"], config["estimation"]["fdr"]) == (
        False,
        1000,
        1e-3,
    )
    assert config["impute"]["options"] == {"tolerance": 0.001, "center": False}
    write_yaml(tmp_path / "saved.yaml", config)
    assert load_config([tmp_path / "saved.yaml"]) == config
