"""What `onmt_lmm serve` does before it listens."""

from unittest import mock

from onmt_lmm.cli import main
from onmt_lmm.search.compiled.twin import Twin


def test_the_search_is_compiled_before_a_client_can_ask(trained):
    twin = mock.patch.object(Twin, "of", side_effect=Twin.of)
    with twin as compiled, mock.patch("waitress.create_server") as server:
        main(["serve", "-model", str(trained()), "-languages", "en:tr"])
    assert compiled.call_count == server.return_value.run.call_count == 1
