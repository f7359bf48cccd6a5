# Published layouts whose fields the usual column names would miss or misread. The first that fits applies.
#
#   has      the fields by which a record is known
#   lacks    a field of a task, whose usual columns rule the layout out
#   columns  as in a config's tasks.columns, which overrides them. A list under `context` says that agents
#            need no other column
#   read     how the answer is stored, if not plainly: a name in layouts.READERS
#   base     the number of the first option, where answers are positions

SVAMP: {has: [Body, Question], columns: {context: [Body], question: Question}}
RACE: {has: [article, question, options], columns: {context: article}}
ARC, OpenBookQA and CommonsenseQA from their authors:
  has: [question.stem, question.choices]
  columns: {question: question.stem, choices: question.choices, context: []}
OpenBookQA: {has: [question_stem, choices], columns: {question: question_stem, context: []}}
AQuA: {has: [question, options, correct], columns: {answer: correct}}
AGIEval: {has: [passage, question, options, label, answer], columns: {answer: [label, answer]}, read: first}
GPQA:
  has: [Question, Correct Answer, Incorrect Answer 1, Record ID, Subdomain]
  columns: {id: Record ID, subject: Subdomain, context: []}
SciQ: {has: [question, distractor1, correct_answer, support], columns: {context: []}}
MedMCQA: {has: [question, opa, opb, cop], columns: {answer: cop, subject: subject_name, context: []}}
MedQA: {has: [question, options, answer_idx], columns: {answer: answer_idx, context: []}}
PubMedQA:
  has: [question, context.contexts, final_decision]
  columns: {context: [context.contexts], answer: final_decision}
HellaSwag: {has: [ctx, endings], columns: {question: ctx, choices: endings, context: []}, base: 0}
WinoGrande: {has: [sentence, option1, option2], columns: {question: sentence}, base: 1}
PIQA: {has: [goal, sol1, sol2], columns: {question: goal}, base: 0}
NLI: {has: [premise, hypothesis], columns: {question: [premise, hypothesis]}}
TruthfulQA:
  has: [question, mc1_targets.choices]
  columns: {choices: mc1_targets.choices, answer: mc1_targets.labels}
  read: marked
SQuAD: {has: [question, answers.text], columns: {answer: answers.text, context: [context]}}
BoolQ: {has: [question, title, passage], columns: {context: [passage]}}
HotpotQA: {has: [question, context, supporting_facts], columns: {context: [context]}}
TriviaQA:
  has: [question, answer.value, answer.aliases]
  columns: {answer: [answer.value, answer.aliases], context: []}
DROP: {has: [passage, question, answers_spans.spans], columns: {answer: answers_spans.spans, id: query_id}}
MultiArith: {has: [sQuestion, lSolutions], columns: {question: sQuestion, answer: lSolutions, id: iIndex}}
MATH: {has: [problem, solution], lacks: answer, columns: {answer: solution, subject: type}, read: boxed}
BIG-bench:
  has: [input, target_scores]
  columns: {choices: target_scores, answer: target_scores, context: task_prefix}
  read: scores
BIG-bench without options: {has: [input, target, task_prefix], columns: {context: task_prefix}}
HumanEval: {has: [prompt, entry_point, test], columns: {context: []}}
MBPP: {has: [code, test_list], columns: {answer: code, context: []}, read: asserts}
Alpaca: {has: [instruction, input], columns: {question: [instruction, input]}}
Dolly: {has: [instruction, response], columns: {answer: response}}
OpenAI fine-tuning: {has: [messages], columns: {question: messages}}
ShareGPT: {has: [conversations], columns: {question: conversations}}
promptfoo: {has: [__expected], columns: {answer: __expected}, read: assertion}
