import pytest

from icewake import ConfigError
from icewake_shared.settings import load_settings


def loaded(folder, text):
    (folder / "icewake.toml").write_bytes(text.encode())
    return load_settings(home=folder)


def test_a_file_pasted_from_a_web_page_and_saved_on_windows(tmp_path):
    settings = loaded(tmp_path, '\ufeff# it\'s ours\r\nmemory_limit\xa0=\xa0"1.5 GB"\r\nray_token = "a\xa0b"\r\n')
    assert (settings.memory_limit, settings.ray_token) == (1_500_000_000, "a\xa0b")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ('ray_min_bytes = "1,5GB"', "1.5GB"),
        ('ray_min_bytes = "1.000.000"', "with its unit"),
        ("ray_min_bytes = true", "with its unit"),
        ("lease_seconds = true", "number of seconds"),
        ('tenant = "Acme"', "lower-case letters"),
    ],
)
def test_a_value_that_could_be_misread_is_refused(tmp_path, line, advice):
    with pytest.raises(ConfigError, match=f"{line.split()[0]} in .*{advice}"):
        loaded(tmp_path, line)
