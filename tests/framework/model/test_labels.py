from framework.model import labels


def test_every_label_is_in_the_list_that_the_warnings_and_the_manual_use():
    defined = [each for each in vars(labels).values() if isinstance(each, labels.Label)]
    assert defined == list(labels.ALL)
