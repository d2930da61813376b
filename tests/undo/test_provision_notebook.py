import pytest
from kernels import ROOT, Kernel


@pytest.mark.kernel
def test_run_all_twice_keeps_what_the_first_made(tmp_path):
    in_use = [["bucket", "shop", "version 1"], ["queue", "shop", ""], ["table", "shop", "rows: 2"]]
    with Kernel(tmp_path, env={"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1"}) as kernel:
        for at_first in ([], in_use):
            for cell in kernel.run_notebook(ROOT / "notebooks" / "provision_cloud.ipynb"):
                assert cell.status == "ok" and not cell.stderr, cell.text
            kernel.ok("dynamodb.put_item(TableName='shop', Item={'id': {'S': 'another'}})")
            assert kernel.value("failed.status, update.status") == ("rolled_back", "rolled_back")
            assert kernel.value("at_first.values.tolist(), account().values.tolist()") == (at_first, in_use)
    assert list(tmp_path.iterdir()) == []
