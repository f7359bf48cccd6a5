def total(task):
    return sum(int(word) for word in task.question.rstrip("?").split() if word.isdigit())


def careful(task, inbox):
    return f"The answer is {total(task) + (total(task) % 5 == 0)}."


def hasty(task, inbox):
    return f"The answer is {total(task) + total(task) % 2}."


def follower(task, inbox):
    return inbox[0].text if inbox else "The answer is 0."
